"""Whether a value is accepted and committed, and what a plan's end says about stored ones."""
