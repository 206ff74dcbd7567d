"""CheckQubitSpectroscopy."""
