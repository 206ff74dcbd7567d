"""Prints the table of speed targets. It takes about a quarter of an hour, on an idle machine.

python -m benchmarks.targets
"""

import asyncio
import statistics
import tempfile

from benchmarks import chip_time
from benchmarks.speed import control_plane, scale
from benchmarks.speed.year import command_s


def row(measure, figure, target="", met=None):
    verdict = {None: "", True: "yes", False: "**no**"}[met]
    print(f"| {measure} | {figure} | {target} | {verdict} |", flush=True)


def chip_time_rows():
    found = chip_time.measure()
    assert (found["passed"], found["wrong_commits"]) == (64, [])
    usual, strict = found["usual"], found["strict"]

    def both(name):
        return f"{usual[name]:.2f} ({strict[name]:.2f})"

    row("`tuneup --no-join` on `twin-64`, chip seconds", both("chip seconds"))
    for baseline, least in (
        ("lock-step", 10),
        ("lock-step, without benchmarking", 4),
        ("tuned lock-step", 3),
    ):
        name = f"gain over {baseline}"
        row(name.capitalize(), both(name), f"{least}", usual[name] >= least)
    row("Gain over all at once", both("gain over all at once"))
    row("Gain over serial", both("gain over serial"))
    for name in ("share owed to scheduling", "share owed to shots"):
        row(f"Of the gain over lock-step, the {name}", both(name))
    for name in ("over the lower bound", "over the lower bound, with faults"):
        row(f"Chip time {name}", both(name), "at most 1.05", usual[name] <= 1.05)
        row("The same, one program at a time", both(f"{name}, one program at a time"))
    baselines = ", ".join(f"{name} {each:.0f}" for name, each in found["baselines"].items())
    row("The baselines' chip seconds", baselines)


def real_time_row():
    found = scale.real_over_virtual()
    ratio = found["real_s"] / found["virtual_s"]
    figure = f"{ratio:.3f} ({found['real_s']:.1f} s over {found['virtual_s']:.1f} s)"
    row("Real over virtual time, `twin-16`", figure, "at most 1.05", ratio <= 1.05)


def control_plane_rows():
    found = asyncio.run(control_plane.measure())
    trips = found["step_s"] / found["round_trip_s"]
    figure = (
        f"{trips:.1f} ({found['step_s'] * 1e3:.1f} ms over {found['round_trip_s'] * 1e3:.2f} ms)"
    )
    row("One step of a plan runner, in bare Ray round trips", figure, "at most 10", trips <= 10)
    trips = found["client_step_s"] / found["round_trip_s"]
    row("The same for an outside client, in three calls", f"{trips:.1f}")
    share = found["visits_per_s"] / found["bare_calls_per_s"]
    figure = (
        f"{share:.2f} ({found['visits_per_s']:.0f} over {found['bare_calls_per_s']:.0f} a second)"
    )
    row("Node visits over bare Ray calls, 1,024 qubits", figure, "0.25", share >= 0.25)


def scale_rows():
    small, large = scale.tuneup("twin-64"), scale.tuneup("twin-1024")
    ratio = large["wall_s_per_qubit"] / small["wall_s_per_qubit"]
    figure = f"{ratio:.2f} ({large['wall_s']:.0f} s and {small['wall_s']:.0f} s in all)"
    row("Wall time a qubit, `twin-1024` over `twin-64`", figure, "at most 1.2", ratio <= 1.2)
    row(
        "Peak memory on `twin-1024`, GB", f"{large['peak_gb']:.2f}", "under 3", large["peak_gb"] < 3
    )
    row("On `twin-1024`: passed, wrong commits", f"{large['passed']}, {large['wrong_commits']}")


def command_rows():
    with tempfile.TemporaryDirectory() as state:
        on_chip = ("--chip", "twin-64", "--state", state)
        command_s("run", "tuneup", *on_chip, "--targets", "0", "--no-ray")
        for command in (["--help"], ["validate", "tuneup", *on_chip], ["params", *on_chip]):
            seconds = statistics.median(command_s(*command) for _ in range(5))
            row(f"`qubitune {command[0]}`, seconds", f"{seconds:.2f}", "under 1", seconds < 1)


if __name__ == "__main__":
    print("| Measure | Figure | Target | Met |\n|---|---|---|---|")
    for rows in (command_rows, control_plane_rows, real_time_row, scale_rows, chip_time_rows):
        rows()
