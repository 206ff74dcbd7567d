"""A vision model as judge."""
