"""ConfigureEF."""
