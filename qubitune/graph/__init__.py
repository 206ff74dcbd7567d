"""Pure logic on graphs: plans, planners, topology and the hardware schedule."""
