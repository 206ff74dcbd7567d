"""The `qubitune` command, one module a subcommand. Heavy imports wait until one runs."""
