"""Two coupled transmons, driven and read together."""
