"""Lines in a spectrum."""
