"""Repeated and saturated data never gives a value, and honest data raises no alarm."""

from dataclasses import replace

import numpy as np
import pytest

from qubitune import Lab
from qubitune.engine.measuring.screening.screened_driver import ScreenedDriver
from qubitune.hardware.alignment import aligned
from qubitune.hardware.backend import Capabilities, InstrumentError
from qubitune.hardware.program import Companion, Measure, Play, Program, Sweep
from qubitune.hardware.splitting import run_within_limits
from tests.support.faulty import RABI, FaultyDriver, clipped, faulty_chip

GROUND, EXCITED = 0.3 + 0.1j, -0.2 + 0.4j


def run(state, plan=RABI, **options):
    with Lab(faulty_chip(**options), state=state, use_ray=False) as lab:
        return lab.run(plan, yes=True, quiet=True).qubits["0"]


def test_a_saturated_readout_commits_nothing_and_says_why(tmp_path):
    qubit = run(tmp_path, clips_at=0.7)
    assert not qubit.committed
    assert "the readout is saturated" in qubit.reason


def test_a_replay_of_an_earlier_run_commits_nothing(tmp_path, monkeypatch):
    def from_tape(self, programs, honest=FaultyDriver.run):
        return tape.setdefault(str(programs["0"].shapes), honest(self, programs))

    def onto_tape(self, programs, honest=FaultyDriver.run):
        tape[str(programs["0"].shapes)] = readings = honest(self, programs)
        return readings

    tape = {}
    monkeypatch.setattr(FaultyDriver, "run", onto_tape)
    assert run(tmp_path).committed
    monkeypatch.setattr(FaultyDriver, "run", from_tape)
    qubit = run(tmp_path)
    assert not qubit.committed
    assert "data of an earlier job" in qubit.reason


def test_a_qubit_is_saved_after_one_old_buffer(tmp_path):
    plan = {"nodes": [{"id": f"rabi{n}", "task": "CheckRabi"} for n in range(3)]}
    calm, upset = run(tmp_path / "a", plan), run(tmp_path / "b", plan, lags=(2, 3))
    assert upset.transition == "pass" and len(upset.node_path) > len(calm.node_path)
    wanted = pytest.approx(calm.committed["control_amplitude"], rel=0.02)
    assert upset.committed["control_amplitude"] == wanted


def rabi(points=24, turns=2.0, shots=200, single_shot=False):
    pulse = Play(5.0, np.linspace(0, turns / 10, points), 40.0)
    return Program((Sweep((pulse,), Measure(7.0, 0.1, 400.0)),), shots, single_shot=single_shot)


def population(program):
    return np.sin(10 * np.pi * program.sweeps[0].steps[0].amplitude) ** 2


class Digitiser:
    """`reading` makes each point's data from its shots' states and their IQ values."""

    def __init__(self, reading=lambda states, iq, mean: mean(iq), seed=0, **capabilities):
        self.capabilities = Capabilities(**capabilities)
        self._reading, self._rng, self.calls = reading, np.random.default_rng(seed), 0

    def run(self, programs):
        self.calls += 1
        program = programs["0"]
        shape = program.points, program.shots
        states = self._rng.random(shape) < population(program)[:, None]
        iq = np.where(states, EXCITED, GROUND) + self._rng.normal(0, 0.1, (*shape, 2)) @ [1, 1j]
        mean = (lambda shots: shots) if program.single_shot else (lambda shots: shots.mean(axis=1))
        return {"0": (self.spoil(self._reading(states, iq, mean)),)}

    def spoil(self, iq):
        return iq


def player(driver, earlier=()):
    screened = ScreenedDriver(driver, ["0"], earlier)

    def play(program):
        return run_within_limits(screened, {"0": program}, 1.0)["0"]

    play.news = screened.news
    return play


HONEST = {
    "floats": lambda states, iq, mean: mean(iq),
    "float32": lambda states, iq, mean: mean(iq).astype(np.complex64),
    "one quadrature": lambda states, iq, mean: mean(iq).real,
    "counts of 8 bits": lambda states, iq, mean: mean(np.round(100 * iq)),
    "counts of 4 bits": lambda states, iq, mean: mean(np.round(8 * iq)),
    "counts as volts": lambda states, iq, mean: mean(np.round(30 * iq) * 1.7e-3).astype("c8"),
    "counts turned": lambda states, iq, mean: mean(np.round(30 * iq)) * np.exp(0.7j),
    "whole means": lambda states, iq, mean: np.round(30 * mean(iq)),
    "whole means turned": lambda states, iq, mean: np.round(30 * mean(iq)) * np.exp(0.7j),
    "whole means of 12 bits": lambda states, iq, mean: np.round(2000 * mean(iq)),
    "whole means of 16 bits": lambda states, iq, mean: np.round(30_000 * mean(iq)),
    "three decimals": lambda states, iq, mean: np.round(mean(iq), 3),
    "states": lambda states, iq, mean: mean(states),
    "states as IQ": lambda states, iq, mean: mean(np.where(states, EXCITED, GROUND)),
    "states as corners": lambda states, iq, mean: mean(np.where(states, 1 + 1j, -1 + 1j)),
}


@pytest.mark.parametrize("kind", HONEST)
def test_honest_data_raises_no_alarm(kind):
    rng = np.random.default_rng(0)
    for seed in range(2):
        play = player(Digitiser(HONEST[kind], seed))
        for _ in range(25):
            points, shots = rng.choice([1, 2, 4, 8, 24, 90]), rng.choice([16, 100, 500])
            program = rabi(points, rng.choice([0, 0.02, 0.5, 2]), shots, rng.random() < 0.25)
            for answer in (play(program), play(program)):
                assert not isinstance(answer, InstrumentError), (seed, program.shapes, shots)


@pytest.mark.parametrize("emulated", [True, False])
@pytest.mark.parametrize("excited", [EXCITED, 1.0])
def test_noiseless_data_raises_no_alarm(emulated, excited):
    class Noiseless(Digitiser):
        def run(self, programs):
            iq = excited * population(program := programs["0"]).round(12)
            return {"0": (np.outer(iq, np.ones(program.shots)) if program.single_shot else iq,)}

    play = player(Noiseless(emulated=emulated))
    for program in [rabi(41, 4), rabi(41, 4, shots=50), rabi(21, 2), rabi(41, 4, 99, True)] * 2:
        assert not isinstance(play(program), InstrumentError)


@pytest.mark.parametrize("single_shot", [False, True])
@pytest.mark.parametrize("kind", HONEST)
def test_an_old_buffer_is_recognised_in_any_kind_of_data(kind, single_shot):
    driver, seen = Digitiser(HONEST[kind]), []
    driver.spoil = lambda iq: seen.append(iq) or seen[0]
    first = player(driver)
    first(rabi(single_shot=single_shot))
    for play in (player(driver, [first.news()]), first):
        assert "earlier job" in str(play(rabi(turns=3, single_shot=single_shot)))


@pytest.mark.parametrize(
    ("single_shot", "stale"), [(False, np.s_[-5:]), (True, np.s_[-1]), (True, np.s_[:, 100:])]
)
def test_a_buffer_that_is_partly_old_is_recognised(single_shot, stale):
    def spoil(iq):
        seen.append(iq)
        iq[stale] = seen[0][stale]
        return iq

    driver, seen = Digitiser(), []
    driver.spoil, play, program = spoil, player(driver), rabi(single_shot=single_shot)
    assert ["earlier job" in str(play(program)) for _ in range(2)] == [False, True]


@pytest.mark.parametrize("limit", [{"max_points": 12}, {"max_shots": 100}])
def test_an_old_buffer_within_a_split_job_is_recognised(limit):
    driver, seen = Digitiser(**limit), []
    driver.spoil = lambda iq: seen.append(iq) or seen[0]
    assert "earlier job" in str(player(driver)(rabi()))


@pytest.mark.parametrize("stays_behind", [True, False])
def test_after_an_old_buffer_every_job_gets_its_own_data(stays_behind):
    def spoil(iq):
        seen.append(iq)
        return seen[-2] if len(seen) == 2 or (stays_behind and len(seen) > 2) else iq

    driver, seen = Digitiser(), []
    driver.spoil, play = spoil, player(driver)
    play(rabi())
    assert "earlier job" in str(play(rabi(turns=1)))
    play = player(driver, [play.news()])  # As after a restart.
    for turns in (1, 1, 2, 3, 1.5):
        before = driver.calls
        (iq,) = play(rabi(turns=turns))
        wanted = GROUND + population(rabi(turns=turns)) * (EXCITED - GROUND)
        assert np.abs(iq - wanted).max() < 0.1
    assert driver.calls - before == (2 if stays_behind else 1)


@pytest.mark.parametrize(
    ("reading", "single_shot"),
    [
        (lambda states, iq, mean: clipped(mean(iq), 0.3), False),
        (lambda states, iq, mean: clipped(mean(iq) + 1j, 0.2), False),
        (lambda states, iq, mean: clipped(mean(iq), 0.05), False),
        (lambda states, iq, mean: clipped(mean(iq) + 1j, 0.6), False),
        (lambda states, iq, mean: clipped(mean(iq) + 1 + 1j, 0.6), False),
        (lambda states, iq, mean: clipped(mean(iq), 0.3) - 5 - 5j, False),
        (lambda states, iq, mean: clipped(np.round(7000 * mean(iq)), 2047), False),
        (lambda states, iq, mean: clipped(iq, 0.45), True),
        (lambda states, iq, mean: clipped(np.round(300 * iq), 127), True),
    ],
)
def test_clipping_is_recognised(reading, single_shot):
    answer = player(Digitiser(reading))(rabi(turns=1, single_shot=single_shot))
    assert "the readout is saturated" in str(answer)


def test_a_transfer_that_is_cut_short_is_recognised():
    driver = Digitiser()
    driver.spoil = lambda iq: iq * (np.arange(len(iq)) < 18)
    assert "6 of 24 readings at exactly zero" in str(player(driver)(rabi()))


def test_a_companions_readings_are_not_screened():
    class BesideAStuckOne(Digitiser):
        def run(self, programs):
            return super().run(programs) | {"1": (stuck,)}

    stuck = np.append(np.zeros(4), np.random.default_rng(0).normal(size=(20, 2)) @ [1, 1j])
    driver = BesideAStuckOne()
    screened = ScreenedDriver(driver, ["0", "1"], [])
    programs = aligned(replace(rabi(), beside=(Companion("1", rabi()),)).with_companions("0"))
    for _ in range(3):
        assert not any(isinstance(e, InstrumentError) for e in screened.run(programs).values())
    assert driver.calls == 3
    assert "exactly zero" in str(screened.run({"0": rabi(), "1": rabi()})["1"])
