"""QDash's wire format and its pipelines."""
