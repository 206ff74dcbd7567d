"""CheckResonatorSpectroscopy."""
