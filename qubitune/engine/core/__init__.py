"""What every part of the engine stands on."""
