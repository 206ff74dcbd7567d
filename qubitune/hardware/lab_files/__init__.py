"""What every backend's import and apply share."""
