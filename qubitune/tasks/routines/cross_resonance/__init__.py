"""What the three tasks that make the cross-resonance gate share."""
