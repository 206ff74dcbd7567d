"""Ray: where the engine's parts run. No rule lives here."""
