"""ReadoutClassification."""
