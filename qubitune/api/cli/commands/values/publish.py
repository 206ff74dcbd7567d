"""`qubitune publish`."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from qubitune.api.cli import options
from qubitune.api.cli.output import JsonFlag, print_json, refusals_reported
from qubitune.api.publish.publisher import Format
from qubitune.api.terminal.lines import say


def publish(
    out: Annotated[Path, typer.Option(help="The JSON file to write.", show_default=False)],
    format: Annotated[
        Format, typer.Option(help="For a Qiskit Target, or QDash's device description.")
    ] = Format.QISKIT,
    chip: options.Chip = None,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Write the qubits and gates that circuits can rely on, and say what is left out."""
    from qubitune.api.python.records import Records
    from qubitune.api.terminal.formatting import in_words

    with refusals_reported(as_json):
        publication = Records(chip, state=state, seed=seed).publish(out, format)
    counts = {"qubits": len(publication.qubits), "couplings": len(publication.couplings)}
    if as_json:
        about = publication.model_dump(include={"chip_id", "simulated", "left_out"})
        print_json({"file": str(out), "format": format} | counts | about)
        return
    by_reason = defaultdict(list)
    for target, reason in publication.left_out.items():
        by_reason[reason].append(target)
    say(*(f"Left out {in_words(targets)}: {reason}" for reason, targets in by_reason.items()))
    held = " and ".join(f"{n} {kind[:-1] if n == 1 else kind}" for kind, n in counts.items())
    say(f"Wrote {held} of {publication.title} to {out}.")


COMMANDS = [publish]
