"""The watch: its loop, and what it measures, remembers and applies."""
