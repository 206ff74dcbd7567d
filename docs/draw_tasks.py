"""Draws the plots of tasks.md from simulated runs: `python docs/draw_tasks.py [FOLDER]`."""

import io
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

import qubitune


class Panel(NamedTuple):
    labels: str
    """A pattern for the labels of the traces to draw."""
    y_label: str
    title: str = ""
    visit: int = -1
    """Which of the task's results, where the plan ran it several times."""


POPULATION, CONTRAST, SIGNAL = "excited population", "contrast", "signal (a.u.)"
AMPLITUDE_TRAINS = Panel("Amplitude trains", CONTRAST, "Amplitude trains")
BETA_TRAINS = Panel("Beta trains, (45|135)", CONTRAST, "Beta trains")
FREQUENCY_CHECK = Panel("Frequency check", CONTRAST, "Frequency check")

PLOTS = {
    "CheckRabi": [
        Panel(r"Drive \+0", POPULATION, "On the stored frequency"),
        Panel("Drive .5", POPULATION, "5 MHz to each side"),
    ],
    "CheckChevron": [Panel("(18|44) ns", POPULATION, "Two of the seven pulse lengths")],
    "CheckRamsey": [Panel("", CONTRAST, "Search", visit=0), Panel("", CONTRAST, "On resonance")],
    "CreateHPIPulse": [AMPLITUDE_TRAINS, FREQUENCY_CHECK],
    "CreatePIPulse": [AMPLITUDE_TRAINS, FREQUENCY_CHECK],
    "CreateDRAGHPIPulse": [AMPLITUDE_TRAINS, BETA_TRAINS],
    "CreateDRAGPIPulse": [AMPLITUDE_TRAINS, BETA_TRAINS],
    "CheckT1": [Panel("(?!.*round [2-9])", POPULATION)],
    "CheckT2Echo": [Panel("", CONTRAST)],
    "ReadoutClassification": [Panel("", "shots")],
    "CheckThermalPopulation": [
        Panel("At rest", "shots", "At rest"),
        Panel("After", "shots", "After a flip"),
    ],
    "RandomizedBenchmarking": [Panel("(?!.*round [2-9])", CONTRAST)],
    "X90InterleavedRandomizedBenchmarking": [Panel("(?!.*round [2-9])", CONTRAST)],
    "CheckResonatorSpectroscopy": [Panel("", "transmission (a.u.)")],
    "CheckQubitSpectroscopy": [
        Panel("Change", "change in the signal (sigma)", "Scan"),
        Panel(r"Drive \+0", POPULATION, "Driving the line that was found"),
    ],
    "CheckOptimalReadoutFrequency": [Panel("", "distance (a.u.)")],
    "CheckOptimalReadoutAmplitude": [
        Panel(".*best frequency", "modelled fidelity", "At each amplitude's best frequency"),
        Panel(".*best amplitude", "modelled fidelity", "At the best amplitude"),
    ],
    "CheckEFSpectroscopy": [
        Panel("Search", SIGNAL, "Search"),
        Panel(".-. line", SIGNAL, "Both lines"),
    ],
}


def measure(folder: Path) -> dict[str, list[list[dict]]]:
    """For each task, the traces of each of its results."""
    chevron = {"commit_on_success": False, "nodes": [{"task": "CheckChevron"}]}
    frequency = {"commit_on_success": False, "nodes": [{"task": "CheckOptimalReadoutFrequency"}]}
    options = {"state": folder / "state", "placed_faults": ["1:detuned=30MHz"], "use_ray": False}
    with qubitune.Lab("twin-16", **options) as lab:
        for plan, qubit in (("bringup", "0"), (chevron, "1"), (frequency, "0")):
            if stopped := lab.run(plan, qubit, quiet=True).needs_a_person:
                sys.exit(stopped[qubit].reason)
    qubitune.Records(state=folder / "state").export(folder / "export")
    found = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for row in pq.read_table(folder / "export/raw.parquet").to_pylist():
        if row["kind"] == "trace":
            trace = found[row["task"]][row["task_id"]][row["index"]]
            trace |= {row["name"]: np.array(row["real"]), "label": row["label"]}
            trace["x_label"] = row["x_label"]
    return {
        task: [list(traces.values()) for traces in results.values()]
        for task, results in found.items()
    }


def draw_panel(axes: Axes, panel: Panel, traces: list[dict]) -> None:
    chosen = [trace for trace in traces if re.match(panel.labels, trace["label"])]
    x_label, scale = chosen[0]["x_label"], 1.0
    if x_label.endswith("(ns)") and chosen[0]["x"].max() > 3e3:
        x_label, scale = x_label.replace("(ns)", "(µs)"), 1e-3
    for trace in chosen:
        x, label = scale * trace["x"], trace["label"].removeprefix(f"{panel.title}, ")
        (points,) = axes.plot(x, trace["y"], ".", markersize=5, label=label)
        if "fit" in trace:
            axes.plot(x, trace["fit"], color=points.get_color(), linewidth=1)
    if len(chosen) > 1:
        axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    axes.set(xlabel=x_label, ylabel=panel.y_label)
    axes.set_title(panel.title, fontsize="medium")
    axes.ticklabel_format(useOffset=False)
    axes.locator_params(axis="x", nbins=5)


def draw(task: str, results: list[list[dict]], path: Path) -> None:
    panels = PLOTS[task]
    figure = Figure(figsize=(4.4 + 2.4 * len(panels), 3), layout="constrained")
    for index, panel in enumerate(panels, 1):
        draw_panel(figure.add_subplot(1, len(panels), index), panel, results[panel.visit])
    figure.suptitle(f"{task} (simulated)", fontsize="medium")
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png", dpi=100)
    # A palette makes the file about a third of the size.
    Image.open(drawn).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE).save(path)


def main(out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        found = measure(Path(folder))
    out.mkdir(parents=True, exist_ok=True)
    for task in PLOTS:
        draw(task, found[task], out / f"{task}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "tasks")
