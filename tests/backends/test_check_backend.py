from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from qubitune.api.python.lab import Lab
from qubitune.engine.measuring.players import player
from qubitune.hardware.points import Pulse
from qubitune.hardware.program import Play
from tests.backends.conftest import EXAMPLES

CHIP = EXAMPLES / "backend/chip.yaml"


@pytest.fixture
def failures(desk, cli):
    def run(*more):
        status, report = cli("check-backend", "--chip", CHIP, *more)
        failed = {check["name"] for check in report["checks"] if not check["passed"]}
        assert (status, report["passed"]) == ((3, False) if failed else (0, True))
        return failed

    return run


@pytest.fixture
def real(desk, monkeypatch):
    """The example, taken for real hardware. Lists the points that it plays."""
    played, acquire = [], desk.acquire
    monkeypatch.setattr(desk, "capabilities", replace(desk.capabilities, emulated=False))
    monkeypatch.setattr(desk, "acquire", lambda *given: played.append(given) or acquire(*given))
    return played


def test_the_example_backend_is_short_and_passes(failures, tmp_path):
    assert len((EXAMPLES / "backend/desk.py").read_text().splitlines()) < 80
    assert failures() == set()
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize(
    ("change", "failed"),
    [
        (lambda p: {"phase_rad": -p.phase_rad, "beta": -p.beta}, {"sign of detuning"}),
        (lambda p: {"phase_rad": -p.phase_rad}, {"sign of detuning", "sign of phase"}),
        (lambda p: {"beta": -p.beta}, {"sign of phase"}),
        (lambda p: {"beta": 0.0}, {"sign of phase"}),
        (lambda p: {"phase_rad": np.radians(p.phase_rad)}, {"phase"}),
        (lambda p: {"frequency_ghz": 5.0}, {"detuning"}),
        (lambda p: {"amplitude": p.amplitude**2 * 10}, {"units"}),
        (lambda p: {"amplitude": 0.0}, {"signal"}),
    ],
)
def test_a_pulse_played_wrongly_is_named(desk, failures, monkeypatch, change, failed):
    def acquire(self, target, point, program, honest=desk.acquire):
        events = [e._replace(**change(e)) if isinstance(e, Pulse) else e for e in point.events]
        return honest(self, target, point._replace(events=events), program)

    monkeypatch.setattr(desk, "acquire", acquire)
    assert failures("--targets", "0") == failed


@pytest.mark.parametrize(
    ("change", "failed"),
    [
        (lambda iq: iq[::-1], {"ordering"}),
        (lambda iq: iq.T, {"shapes"}),
        (lambda iq: iq.T.reshape(iq.shape), {"single shots"}),
        (lambda iq: iq * (1000 if iq.ndim == 1 else 1), {"single shots"}),
    ],
)
def test_data_returned_wrongly_is_named(desk, failures, monkeypatch, change, failed):
    def run(self, programs, honest=desk.run):
        return {t: tuple(map(change, each)) for t, each in honest(self, programs).items()}

    monkeypatch.setattr(desk, "run", run)
    assert failures("--targets", "0") == failed


@pytest.mark.parametrize("is_primed", [False, True])
def test_a_driver_that_is_one_job_behind_is_named(desk, failures, monkeypatch, is_primed):
    def run(self, programs, honest=desk.run):
        ((target, program),) = programs.items()
        if is_primed and not behind:
            behind[str(program.shapes)] = honest(self, programs)[target]
        fresh = honest(self, programs)[target]
        stale, behind[str(program.shapes)] = behind.get(str(program.shapes), fresh), fresh
        return {target: stale}

    behind = {}
    monkeypatch.setattr(desk, "run", run)
    assert failures("--targets", "0") == {"fresh data"}


@pytest.mark.parametrize(
    ("of_shots", "of_means"),
    [
        (lambda iq: np.minimum(iq.real, 0.9) + 1j * iq.imag, None),
        (None, lambda iq: np.minimum(iq.real, 0.8) + 1j * iq.imag),
        (None, lambda iq: np.tanh(iq.real) + 1j * iq.imag),
    ],
)
def test_a_saturated_readout_is_named(desk, failures, monkeypatch, of_shots, of_means):
    def run(self, programs, honest=desk.run):
        return {t: tuple(map(of_means, each)) for t, each in honest(self, programs).items()}

    if of_shots:
        monkeypatch.setattr(desk, "acquire", lambda *a, honest=desk.acquire: of_shots(honest(*a)))
    else:
        monkeypatch.setattr(desk, "run", run)
    assert failures("--targets", "0") == {"linear readout"}


def test_data_returned_to_the_wrong_qubit_is_seen(desk, failures, monkeypatch):
    def run(self, programs, honest=desk.run):
        return dict(zip(programs, reversed(honest(self, programs).values()), strict=True))

    monkeypatch.setattr(desk, "run", run)
    assert failures() == {"together"}


@pytest.mark.parametrize("fault", [None, "takes turns", "mixes up the qubits"])
def test_a_promise_to_join_is_checked(desk, real, cli, monkeypatch, fault):
    clock_s, honest = [0.0], desk.run

    def run(self, programs):
        total = sum if fault == "takes turns" else max
        clock_s[0] += total(each.playing_seconds for each in programs.values())
        readings = list(honest(self, programs).values())
        if fault == "mixes up the qubits" and any(each.aligned_with for each in programs.values()):
            readings.reverse()
        return dict(zip(programs, readings, strict=True))

    monkeypatch.setattr(desk, "capabilities", replace(desk.capabilities, joins_programs=True))
    monkeypatch.setattr(desk, "run", run)
    monkeypatch.setattr(player, "time", SimpleNamespace(monotonic=lambda: clock_s[0]))
    _, report = cli("check-backend", "--chip", CHIP, "--yes")
    assert [c["passed"] for c in report["checks"] if c["name"] == "joined"] == [not fault] * 2
    assert report["passed"] is (not fault)


def test_a_false_promise_to_interleave_is_seen(desk, failures, monkeypatch):
    promise = replace(desk.capabilities, interleaves_shots=True, max_points=None)
    monkeypatch.setattr(desk, "capabilities", promise)
    assert failures("--targets", "0") == {"shot order"}


@pytest.mark.parametrize(
    ("targets", "words"), [("0,4", "nothing changed"), ("0,1", "Keep the rule")]
)
def test_the_twins_crosstalk_shows_only_between_conflicting_qubits(cli, targets, words):
    status, report = cli("check-backend", "--chip", "twin-16", "--targets", targets)
    assert (status, report["simulated"]) == (0, True)
    assert [words in c["detail"] for c in report["checks"] if c["name"] == "together"] == [True] * 2


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_real_hardware_plays_nothing_unless_approved(real, cli, answer):
    status, report = cli("check-backend", "--chip", CHIP, answer=answer)
    assert (status, real) == (2, [])
    assert "--yes" in report["error"]


def test_it_keeps_off_hardware_that_a_lab_is_driving(real, cli, tmp_path):
    with Lab(CHIP, state=tmp_path / "other", use_ray=False) as lab:
        lab.clear_quarantine()
        _, report = cli("check-backend", "--chip", CHIP, "--yes")
    assert "another process is driving" in report["error"]
    assert not real
    assert cli("check-backend", "--chip", CHIP, "--targets", "0", answer="y\n")[0] == 0


def test_it_keeps_off_quarantined_hardware(desk, real, cli, tmp_path, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(desk, "run", lambda *_: 1 / 0)
        with Lab(CHIP, state=tmp_path / "state", use_ray=False) as lab:
            lab.run({"nodes": [{"task": "CheckRabi"}]}, "0", yes=True, quiet=True)
    assert "clear-quarantine" in cli("check-backend", "--chip", CHIP, "--yes")[1]["error"]
    assert not real


def test_a_swept_frequency_that_is_mirrored_is_named(desk, failures, monkeypatch):
    def mirrored(step):
        if not isinstance(step, Play):
            return step
        return replace(step, frequency_ghz=2 * np.mean(step.frequency_ghz) - step.frequency_ghz)

    def run(self, programs, honest=desk.run):
        ((target, program),) = programs.items()
        sweeps = tuple(replace(s, steps=tuple(map(mirrored, s.steps))) for s in program.sweeps)
        return honest(self, {target: replace(program, sweeps=sweeps)})

    monkeypatch.setattr(desk, "run", run)
    assert failures("--targets", "0") == {"swept frequency"}


@pytest.mark.parametrize(("stated_s", "passes"), [(0.05, True), (0.0, False)])
def test_the_cost_of_a_point_is_measured(desk, real, cli, monkeypatch, stated_s, passes):
    clock_s, honest = [0.0], desk.run

    def run(self, programs):
        clock_s[0] += sum(0.2 + 0.05 * p.points + p.playing_seconds for p in programs.values())
        return honest(self, programs)

    limits = replace(desk.capabilities, point_seconds=stated_s, max_points=None)
    monkeypatch.setattr(desk, "capabilities", limits)
    monkeypatch.setattr(desk, "run", run)
    monkeypatch.setattr(player, "time", SimpleNamespace(monotonic=lambda: clock_s[0]))
    _, report = cli("check-backend", "--chip", CHIP, "--targets", "0", "--yes")
    (cost,) = (check for check in report["checks"] if check["name"] == "cost")
    assert cost["passed"] is report["passed"] is passes
    assert f"an upload 250 ms (stated {200 + 1e3 * stated_s:g})" in cost["detail"]
    assert f"a point 50 ms (stated {1e3 * stated_s:g})" in cost["detail"]
