"""The entry point."""

import typer

from qubitune.api.cli.analyze import analyze
from qubitune.api.cli.params import params
from qubitune.api.cli.run import run
from qubitune.api.cli.validate import validate

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Calibrate superconducting qubit chips, unattended and in parallel."""


app.command()(run)
app.command()(validate)
app.command()(params)
app.command()(analyze)
