"""`python -m qubitune`."""

from qubitune.api.cli.main import app

app(prog_name="qubitune")
