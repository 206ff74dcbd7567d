"""Figures: described once as data, for Matplotlib and the console to draw."""
