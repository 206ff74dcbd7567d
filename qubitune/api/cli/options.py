"""Options that several subcommands share."""

from pathlib import Path
from typing import Annotated

import typer

PLAN_HELP = "A plan or campaign file, `tuneup`, `bringup`, `survey`, `couplings` or `full`."
DEFAULT_STATE = Path(".qubitune")

Chip = Annotated[
    str | None,
    typer.Option(
        "--chip",
        help="A chip file, a Qubex or Qibolab folder, or twin-16, -64, -144, -1024, -flux-16.",
    ),
]
Targets = Annotated[
    list[str] | None,
    typer.Option("--targets", help="Such as 0-7,Q12,mux:4 or coupling:1-4 or failed or stale:12h."),
]
Seed = Annotated[int | None, typer.Option("--seed", min=0, help="Which twin; each seed is a chip.")]
State = Annotated[Path, typer.Option("--state", help="The folder with the ledger and raw data.")]
TaskFolders = Annotated[
    list[Path] | None,
    typer.Option(
        "--tasks", help="A folder with your own tasks, or task.md files that replace ours."
    ),
]
Store = Annotated[
    str | None,
    typer.Option("--store", help="Keep the ledger in Redis: redis://HOST:PORT. It is remembered."),
]
RawData = Annotated[
    str | None,
    typer.Option("--raw-data", help="A shared folder or a URL for raw data. It is remembered."),
]
RayAddress = Annotated[
    str | None, typer.Option("--ray-address", help="Join this Ray cluster: HOST:PORT, or auto.")
]
Faults = Annotated[
    float | None,
    typer.Option("--faults", min=0, max=1, help="The share of a twin's qubits given a fault."),
]
PlacedFaults = Annotated[
    list[str] | None,
    typer.Option(
        "--fault",
        help="Place a fault on a twin, such as 7:detuned=15MHz or coupling:0-1:collision_12.",
    ),
]
RunnerActors = Annotated[
    int | None,
    typer.Option("--runner-actors", min=1, help="How many processes a campaign's runners share."),
]
TimeScale = Annotated[
    float | None,
    typer.Option("--time-scale", help="A twin's jobs really take this many times their chip time."),
]
Join = Annotated[
    bool | None,
    typer.Option(
        "--join/--no-join",
        help="Play conflicting qubits together where their survey allows, as a twin does unasked.",
    ),
]
UseRay = Annotated[bool, typer.Option("--ray/--no-ray", help="Run on Ray, or all in this process.")]
# A twin's probe takes less time than its calls between processes would.
RayUnlessTwin = Annotated[
    bool | None,
    typer.Option(
        "--ray/--no-ray", help="Run on Ray, or all in this process, as a twin does unasked."
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Approve the grant without asking.")]
Spec = Annotated[
    Path | None, typer.Option("--spec", help="A file that says what good means, for chip or group.")
]
