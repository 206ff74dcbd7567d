"""A chip simulated from pulses alone, with seeded faults."""
