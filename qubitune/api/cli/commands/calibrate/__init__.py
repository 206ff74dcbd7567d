"""The commands that check, run and report a calibration, or fit its traces."""
