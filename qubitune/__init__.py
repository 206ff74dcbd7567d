"""Unattended, parallel calibration of superconducting qubit chips."""
