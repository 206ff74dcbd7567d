"""Tasks on backends that are unlike the twin: no promised order of shots, or no noise."""

from dataclasses import replace

import numpy as np
import pytest

from qubitune.api.python.lab import Lab
from qubitune.hardware.points import Pause

GATE = {"drag_hpi_amplitude": 0.22, "drag_hpi_length": 16.0, "drag_hpi_beta": 0.0}
PLAN = {"nodes": [{"task": "ReadoutClassification"}, {"task": "CheckT1"}]}


@pytest.mark.parametrize(("t1_ns", "noise", "fidelity"), [(150e3, 0.2, 0.994), (20e3, 0.0, 1.0)])
def test_each_point_may_follow_itself(
    desk, desk_chip, monkeypatch, tmp_path, t1_ns, noise, fidelity
):
    def acquire(self, target, point, program):
        # Perfect π/2 pulses.
        low, high = 1.0, 0.0
        for event in point.events:
            if not isinstance(event, Pause):
                drive = np.exp(1j * event.phase_rad)
                low, high = np.array([low - 1j * high / drive, high - 1j * low * drive]) / 2**0.5
        flip = abs(high) ** 2
        last_ns = point.events[-1].duration_ns if point.events else 0.0
        kept, left = np.exp(-last_ns / t1_ns), np.exp(-program.rest_ns / t1_ns)
        excited = kept * flip / (1 - kept * left * (1 - 2 * flip))
        blur = self.rng.normal(0, noise, (program.shots, 2)) @ [1, 1j]
        return (self.rng.random(program.shots) < excited) + blur

    monkeypatch.setattr(desk, "acquire", acquire)
    monkeypatch.setattr(desk, "capabilities", replace(desk.capabilities, max_points=None))
    desk_chip["design"] |= GATE | {"hpi_amplitude": 0.1}
    with Lab(desk_chip, state=tmp_path / "state", use_ray=False) as lab:
        outcome = lab.run(PLAN, "0", quiet=True).to_json()["qubits"]["0"]
    assert (outcome["transition"], len(outcome["node_path"])) == ("pass", 2), outcome["reason"]
    assert outcome["committed"]["average_readout_fidelity"] == pytest.approx(fidelity, abs=0.007)
    assert outcome["committed"]["t1"] == pytest.approx(t1_ns / 1e3, rel=0.1)
