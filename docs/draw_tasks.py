"""Draws the plots of tasks.md from simulated runs: `python docs/draw_tasks.py [FOLDER]`."""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

import qubitune

# Those that `bringup` does not run, with the qubit for each. Qubit 1 is 30 MHz off.
BY_HAND = {"CheckChevron": "1", "CheckOptimalReadoutFrequency": "0"} | dict.fromkeys(
    (
        "CheckThermalPopulation",
        "CheckAmplitudeRabi",
        "CheckDetunedRamsey",
        "CheckPunchOut",
        "CheckDispersiveShift",
    ),
    "0",
)
WITH_MATES = "CheckCrosstalk", "SimultaneousRandomizedBenchmarking"
WITH_FLUX = (
    *("CheckResonatorFlux", "CheckQubitFlux", "CheckSweetSpot", "CheckFluxCrosstalk"),
    *("CheckFluxStepResponse", "CheckCZChevron", "CreateCZ", "CheckCZ"),
    *("CheckCZBellState", "CZInterleavedRandomizedBenchmarking"),
)
COUPLING = "coupling:2-3"


def figures(state: Path) -> dict[str, qubitune.Figure]:
    """Of each task, its fullest."""
    options = {"state": state, "placed_faults": ["1:detuned=30MHz"], "use_ray": False}
    plans = [
        ({"commit_on_success": False, "nodes": [{"task": task}]}, qubit)
        for task, qubit in BY_HAND.items()
    ]
    with qubitune.Lab("twin-16", **options) as lab:
        for plan, targets in (("bringup", "0"), *plans, ("full", COUPLING)):
            for stopped in lab.run(plan, targets, quiet=True).needs_a_person.values():
                sys.exit(stopped.reason)
    with qubitune.Lab("twin-16", **options | {"placed_faults": ["0:detuned=300kHz"]}) as lab:
        lab.run({"commit_on_success": False, "nodes": [{"task": "CheckDrift"}]}, "0", quiet=True)
    results = qubitune.Records(state=state).results(limit=100)
    # Qubits 2 and 3 are tuned up only for their coupling.
    shown = (each for each in results if each.has_figure and each.qubit not in ("2", "3"))
    found = [(each.task, each.figure()) for each in shown]
    return dict(sorted(found, key=lambda pair: (not pair[1].failed, len(pair[1].panels))))


def figures_with_mates(state: Path) -> dict[str, qubitune.Figure]:
    plan = {"run_parameters": {"restless": True}, "nodes": [{"task": t} for t in WITH_MATES]}
    with qubitune.Lab("twin-16", state=state, use_ray=False) as lab:
        for each in ("tuneup", plan):
            lab.run(each, "mux:0", quiet=True)
    results = qubitune.Records(state=state).results(limit=100)
    return {r.task: r.figure() for r in results if r.task in WITH_MATES and r.qubit == "0"}


def figures_with_flux(state: Path) -> dict[str, qubitune.Figure]:
    with qubitune.Lab("twin-flux-16", state=state, use_ray=False) as lab:
        lab.run("bringup", "mux:0", quiet=True)
        lab.run("couplings", COUPLING, quiet=True)
    records = qubitune.Records(state=state)
    results = (*records.results("0", limit=100), *records.results(limit=20))
    return {r.task: r.figure() for r in results if r.task in WITH_FLUX and r.qubit in ("0", "2-3")}


def save(figure: qubitune.Figure, path: Path) -> None:
    # A palette makes the file about a third of the size.
    image = Image.open(io.BytesIO(figure.png())).convert("RGB")
    image.quantize(128, Image.Quantize.MAXCOVERAGE).save(path)


if __name__ == "__main__":
    out = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "tasks"
    out.mkdir(parents=True, exist_ok=True)
    for draw in (figures, figures_with_mates, figures_with_flux):
        with tempfile.TemporaryDirectory() as folder:
            for task, figure in draw(Path(folder)).items():
                save(figure, out / f"{task}.png")
