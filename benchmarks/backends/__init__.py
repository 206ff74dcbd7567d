"""Whole plans through the real control libraries."""
