"""Evidence for figures: making it from a fit, and keeping it in a raw-data file."""
