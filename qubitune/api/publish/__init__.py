"""The present calibration, for people who run circuits."""
