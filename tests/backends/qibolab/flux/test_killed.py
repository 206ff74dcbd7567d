"""A real SIGKILL, above a cluster that keeps its outputs."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import qubitune
from qubitune.api.setup.chip_setup import ChipSetup
from tests.backends.qibolab.flux.tunable import tunable

pytest.importorskip("qibolab")
pytest.importorskip("qblox_instruments")

from tests.backends.qibolab.simulated_lab import standing_in

_SWEEPING = "in the middle of the sweep"


def sweep_until_killed(folder):
    plan = {"name": "sweep", "nodes": [{"task": "CheckResonatorFlux"}], "commit_on_success": False}
    with standing_in(folder, outputs=folder / "outputs.json") as lab:
        play, levels = lab.chip.play, set()

        def hang_at_the_fourth_bias(*asked, **options):
            if not levels:
                (folder / "first.json").write_bytes((folder / "outputs.json").read_bytes())
            levels.add(lab.bias_volts("0/flux"))
            if len(levels) == 4:
                print(_SWEEPING, flush=True)
                signal.pause()
            return play(*asked, **options)

        lab.chip.play = hang_at_the_fourth_bias
        with qubitune.Lab(tunable(folder), state=folder / "state", use_ray=False) as session:
            session.run(plan, "0", yes=True, quiet=True)


@pytest.mark.parametrize("state", ["state", "another state"])
def test_the_next_start_restores_the_biases(qblox_platform, state):
    # One process at a time may drive a platform of one name.
    folder = qblox_platform.rename(qblox_platform.with_name(f"killed-{os.getpid()}"))
    outputs = folder / "outputs.json"
    command = [sys.executable, "-m", "tests.backends.qibolab.flux.test_killed", str(folder)]
    root = Path(__file__).parents[4]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=root) as child:
        try:
            assert any(_SWEEPING in line for line in child.stdout)
        finally:
            child.kill()
    assert child.returncode == -signal.SIGKILL
    labs, left = (json.loads(file.read_text()) for file in (folder / "first.json", outputs))
    assert [line for line in labs if labs[line] != left[line]] == ["0/flux"]
    assert labs["0/flux"] / labs["coupler/flux"] == pytest.approx(0.1 / -0.25)

    async def start():
        async with ChipSetup(tunable(folder), state=folder / state, use_ray=False).hosting():
            return {line: cluster.bias_volts(line) for line in labs}

    with standing_in(folder, outputs=outputs) as cluster:
        assert asyncio.run(start()) == labs
    (silent,) = cluster.uploads
    assert not silent.bursts["0"]


if __name__ == "__main__":
    sweep_until_killed(Path(sys.argv[1]))
