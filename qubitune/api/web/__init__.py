"""The console and the report: one front end, and the views that feed it."""
