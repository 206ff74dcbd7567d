"""ReadoutClassification where only the thermal population's shots rest."""

import numpy as np
import pytest

import qubitune
from qubitune.hardware.alignment import rhythm_of
from qubitune.hardware.program import Measure, Program, Repeat, Sweep
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.transmon import Transmon
from qubitune.model.crosstalk import Sensitivity
from qubitune.tasks.routines.thermal.thermometer import Thermometer
from tests.hardware.twins import true_pulse
from tests.tasks.backends import tuned
from tests.tasks.qubit.readout.test_ordinary_readout import filtered, with_t1
from tests.tasks.qubit.test_bringup_tasks import CLASSIFICATION, add_noise_burst

FIDELITY, THERMAL = "average_readout_fidelity", "thermal_population"
AMPLITUDE = "readout_amplitude"


def ready(seed, fault=None, **options):
    bench = with_t1(seed, fault, **options)
    best = gates.best_drag(bench.transmon, gates.GATES["drag_hpi"])
    bench.stored["drag_hpi_amplitude"], bench.stored["drag_hpi_beta"] = best
    return bench


def classify(bench, **more):
    return bench.run(CLASSIFICATION, restless=True, with_thermal=True, **more)


def is_restless(bench):
    return bench.programs[-1].sensitivity is Sensitivity.READOUT


def sigmas(bench, **more):
    values, true = classify(bench, **more).values, bench.true_values()
    assert bench.wrong_values() == []
    return [(values[n].value - true[n]) / values[n].error for n in (FIDELITY, THERMAL)]


def test_both_values_have_truthful_errors_and_cost_little():
    benches = [ready(seed) for seed in range(16)]
    pulls = np.array([sigmas(bench) for bench in benches])
    assert all(map(is_restless, benches))
    assert np.abs(pulls.mean(axis=0)).max() < 0.6
    assert 0.4 < pulls.std(axis=0).min() < pulls.std(axis=0).max() < 1.3
    assert np.mean([bench.chip_seconds for bench in benches]) < 2.7
    assert np.mean([len(bench.programs) for bench in benches]) < 3.5


def test_a_fit_whose_steps_overshoot_still_settles_so_that_no_shot_need_rest():
    bench = tuned(613, target="48", chip="twin-64", may_join=True)
    qubit = bench.transmon
    bench.stored |= {"t1": qubit.t1_ns / 1e3, "t1_scatter": 0.0, "t2_echo": qubit.t2_echo_ns / 1e3}
    best = gates.best_drag(qubit, gates.GATES["drag_hpi"])
    bench.stored["drag_hpi_amplitude"], bench.stored["drag_hpi_beta"] = best
    assert np.abs(sigmas(bench)).max() < 3
    assert is_restless(bench) and bench.programs[-1].restless


def test_the_classifier_gives_both_fidelities_on_prepared_states():
    bench = ready(11)  # Each reading excites 12 % of its ground shots.
    assert classify(bench).status == "SUCCESS" and is_restless(bench)
    found = bench.stored
    flip = Repeat((true_pulse(bench.twin, "pi"),), np.arange(2))
    read = Measure(found["readout_frequency"], found["readout_amplitude"], 384.0)
    (iq,) = bench.play(Program((Sweep((flip,), read),), 60_000, 2e6, single_shot=True))
    high = ((iq * np.exp(-1j * found["readout_angle"])).real > found["readout_threshold"]).mean(1)
    said = found["readout_fidelity_0"], found["readout_fidelity_1"]
    assert (1 - high[0], high[1]) == pytest.approx(said, abs=0.009)
    ground = complex(found["readout_ground_i"], found["readout_ground_q"])
    excited = complex(found["readout_excited_i"], found["readout_excited_q"])
    middle = complex(np.median(iq[0].real), np.median(iq[0].imag))
    assert abs(middle - ground) < 0.12 * abs(excited - ground)


@pytest.mark.parametrize(
    ("fault", "limits"),
    [
        ("short_t1=5us", {}),
        ("no_parametric_amplifier=78%", {}),
        (None, {"interleaves_shots": False}),
        (None, {"upload_pulses": 69}),
    ],
)
def test_every_shot_rests_where_it_must_and_the_thermal_population_is_still_given(fault, limits):
    bench = ready(1, fault, **limits)
    assert np.abs(sigmas(bench)).max() < 3
    assert not is_restless(bench)


def driven_hard(seed, rises):
    """Each reading excites that share of ground shots."""
    bench = ready(seed)
    line, frequency_ghz = bench.twin.readout("0"), np.array([bench.stored["readout_frequency"]])
    while (
        line.respond(frequency_ghz, np.array([bench.stored[AMPLITUDE]]), 384).chances[0, 3] < rises
    ):
        bench.stored[AMPLITUDE] *= 1.005
    return bench


def test_what_a_strong_readout_still_excites_when_gentle_is_allowed_for(monkeypatch):
    def mean_sigmas():
        benches = [driven_hard(seed, 0.19) for seed in (2, 6, 8, 10)]
        pulls = [sigmas(bench) for bench in benches]
        assert all(map(is_restless, benches))
        return np.mean(pulls, axis=0)

    allowed = mean_sigmas()
    monkeypatch.setattr(Thermometer, "allow_for", lambda *_: None)
    assert np.abs(allowed).max() < 1.2
    assert 0.15 < mean_sigmas()[1] - allowed[1] < 0.8


@pytest.mark.parametrize("seed", [7, 18])
def test_a_readout_that_excites_many_shots_is_not_taken_for_heat(seed):
    bench = driven_hard(seed, 0.3)
    assert np.abs(sigmas(bench)).max() < 2.5
    assert not is_restless(bench)
    first, *_, last = (
        job.sweeps[0].measure for job in bench.programs if job.sensitivity is Sensitivity.POPULATION
    )
    assert last.amplitude < 0.9 * first.amplitude


def test_a_stored_thermal_population_only_sizes_the_first_round():
    fresh, known, wrong = ready(6), ready(6), ready(6)
    known.stored[THERMAL], wrong.stored[THERMAL] = known.transmon.thermal_population + 0.01, 0.2
    assert np.abs([sigmas(bench) for bench in (fresh, known, wrong)]).max() < 3
    assert len(known.programs) == 2 < len(fresh.programs)


@pytest.mark.parametrize("times", [0.3, 3])
def test_a_stale_t1_moves_neither_value(times):
    bench = ready(7)
    bench.stored["t1"] *= times
    assert np.abs(sigmas(bench)).max() < 3


@pytest.mark.parametrize("jobs", [(1,), (1, 2), (2, 3), (3,), (3, 4)])
def test_a_burst_of_noise_is_passed_over(jobs):
    bench = ready(2)
    add_noise_burst(bench, jobs)
    assert np.abs(sigmas(bench)).max() < 3


def test_a_backend_that_sums_its_samples_and_squeezes_its_noise_is_read_right():
    bench = ready(2)
    filtered(bench, lambda iq, _: (iq + 0.2 * iq.conj()) * length_ns(bench))
    assert np.abs(sigmas(bench)).max() < 3
    assert is_restless(bench)


def length_ns(bench):
    return bench.programs[-1].sweeps[0].measure.duration_ns


def test_jumps_that_a_reading_hides_are_not_counted_as_its_errors(monkeypatch):
    relaxation = Transmon.relaxation
    kick = np.array([[0.96, 0.0, 0.0], [0.04, 1.0, 0.0], [0.0, 0.0, 1.0]])
    bench = ready(9)

    def kicked(transmon, duration_ns):
        """After each usual reading, as photons that ring down might."""
        is_kicked = length_ns(bench) == 384 and np.ndim(duration_ns) == 0 and duration_ns >= 4e3
        return relaxation(transmon, duration_ns) @ (kick if is_kicked else np.eye(3))

    monkeypatch.setattr(Transmon, "relaxation", kicked)
    assert np.abs(sigmas(bench)).max() < 3
    assert not is_restless(bench)


@pytest.mark.parametrize("detuning_ghz", [-0.001, 0.003, 0.005])
def test_the_runs_show_a_qubit_that_is_off_its_drive(detuning_ghz):
    bench = ready(0)
    bench.stored["qubit_frequency"] += detuning_ghz
    finding = classify(bench)
    assert (finding.status, finding.values, is_restless(bench)) == ("FREQUENCY_MISMATCH", {}, True)


def test_the_runs_show_a_fidelity_that_has_fallen():
    bench = ready(0)
    classify(bench)
    assert classify(bench, max_fidelity_drop=0.015).status == "SUCCESS"
    bench.stored[FIDELITY] += 0.03
    finding = classify(bench, max_fidelity_drop=0.015)
    assert (finding.status, finding.values, is_restless(bench)) == ("FIDELITY_FELL", {}, True)


def test_qubits_of_any_lifetime_can_join_each_job():
    short, long = ready(4, may_join=True), ready(1, may_join=True)
    assert long.transmon.t1_ns > 6 * short.transmon.t1_ns
    assert np.abs([sigmas(short), sigmas(long)]).max() < 3
    for at, kind in ((0, Sensitivity.POPULATION), (-1, Sensitivity.READOUT)):
        one, other = short.programs[at], long.programs[at]
        assert one.sensitivity is other.sensitivity is kind
        assert rhythm_of(one).beside(rhythm_of(other))


def test_spare_shots_save_rounds_and_keep_the_errors_truthful():
    plain, spared = ([ready(seed, may_join=True) for seed in range(4)] for _ in range(2))
    for bench in spared:
        bench.play = lambda own, play=bench.play: play(own.read_from(max(own.shots, 700)))
    pulls = np.array([sigmas(bench) for bench in spared])
    assert np.abs(pulls).max() < 3.5 and pulls.std() < 1.4
    assert all(classify(bench).status == "SUCCESS" for bench in plain)
    assert [len(bench.programs) for bench in spared] == [2] * 4
    assert sum(len(bench.programs) for bench in plain) > 10


def test_new_readout_settings_leave_the_thermal_population_trusted(tmp_path):
    with qubitune.Lab("twin-16", state=tmp_path, use_ray=False) as lab:
        lab.run("tuneup", targets="0", quiet=True)
        stored = lab.stored("0")["0"].values
    assert "readout_amplitude" in stored[FIDELITY].holds_for
    assert stored[THERMAL].holds_for == {}
