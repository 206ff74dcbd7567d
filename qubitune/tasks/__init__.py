"""Calibration tasks, one a folder with its `task.md`, and the analysis that they share."""
