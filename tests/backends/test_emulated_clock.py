import time

import pytest

from qubitune.api.python.lab import Lab


def test_an_emulators_computing_is_not_chip_time(desk, desk_chip, monkeypatch, tmp_path):
    run, played_s = desk.run, []

    def slowly(self, programs):
        played_s.append(self.capabilities.load_seconds + programs["0"].playing_seconds)
        time.sleep(0.05)
        return run(self, programs)

    monkeypatch.setattr(desk, "run", slowly)
    plan = {"nodes": [{"task": "CheckRabi", "candidates": ["rabi_frequency"]}]}
    with Lab(desk_chip, state=tmp_path / "state", use_ray=False) as lab:
        jobs = lab.run(plan, "0", quiet=True).to_json()["qubits"]["0"]["jobs"]
    # A job that is split loads more than once, which its cost counts.
    assert len(played_s) > len(jobs)
    assert sum(end - start for start, end in jobs) == pytest.approx(sum(played_s))
