"""CheckEFSpectroscopy."""
