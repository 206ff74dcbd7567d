"""`qubitune params`."""

from collections.abc import Mapping
from contextlib import closing
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qubitune.api.cli import options
from qubitune.api.cli.output import JsonFlag, print_json, refusals_reported
from qubitune.model.errors import BadInputError, suggest

if TYPE_CHECKING:
    from qubitune.model.stored import StoredValue

_DETAIL_UP_TO_QUBITS = 4


def params(
    chip: options.Chip = None,
    targets: options.Targets = None,
    parameter: Annotated[
        list[str] | None, typer.Option("--parameter", "-p", help="Show only this; repeatable.")
    ] = None,
    history: Annotated[bool, typer.Option("--history", help="Show every change.")] = False,
    seed: options.Seed = None,
    state: options.State = options.DEFAULT_STATE,
    as_json: JsonFlag = False,
) -> None:
    """Show stored values with their age, or their history. The default chip is the last one run."""
    from qubitune.api import tables
    from qubitune.api.records import latest_campaign
    from qubitune.ledger.storage import Storage
    from qubitune.ledger.streams import chip_of
    from qubitune.ledger.values import ValueStore

    storage, now, only = Storage.at(state), datetime.now(UTC), parameter or ()
    with refusals_reported(as_json), closing(storage.open_to_read()) as ledger:
        entry = latest_campaign(ledger, storage, chip, seed)
        store = ValueStore(ledger, entry.hardware_id)
        stored = store.of(store.targets())
        known = sorted({name for each in stored.values() for name in each.values})
        for name in only:
            if name not in known:
                raise BadInputError(f"no qubit has a stored '{name}'; {suggest(name, known)}")
        if targets:
            from qubitune.graph.targets import Selector

            chosen = Selector(chip_of(ledger, entry), stored, now).select(targets, "--targets")
            stored = store.of(chosen)
        changes = {target: store.history(target) for target in stored} if history else {}

    if as_json:

        def chosen_of(values: Mapping[str, "StoredValue"]) -> dict[str, Any]:
            return {
                n: v.model_dump(mode="json") for n, v in values.items() if not only or n in only
            }

        qubits: dict[str, dict[str, Any]] = {
            target: {"values": chosen_of(each.values), "failure": each.failure}
            for target, each in stored.items()
        }
        for target, records in changes.items():
            qubits[target]["history"] = [
                record.model_dump(mode="json", exclude={"values"})
                | {"values": chosen_of(record.changed)}
                for record in records
            ]
        print_json({"chip": entry.hardware_id, "simulated": entry.simulated, "qubits": qubits})
        return
    console = tables.terminal()
    console.print(entry.hardware_id + (" (simulated)" if entry.simulated else ""), style="bold")
    if history:
        console.print(tables.history_table(changes, only))
    elif len(stored) <= _DETAIL_UP_TO_QUBITS:
        console.print(tables.values_detail(stored, now, only))
    else:
        console.print(tables.values_overview(stored, now, console, only))
        console.print(
            f"Select up to {_DETAIL_UP_TO_QUBITS} qubits to see all their values.", style="dim"
        )
    if any(value.suspect for each in stored.values() for value in each.values.values()):
        console.print("? marks a suspect value: its qubit has failed a plan since.", style="dim")
    for target, calibration in stored.items():
        if calibration.failure:
            console.print(
                f"Qubit {target} failed its last plan: {calibration.failure}", soft_wrap=True
            )


COMMANDS = [params]
