"""From chip and plan files to a checked campaign."""
