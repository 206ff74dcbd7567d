import pytest

from qubitune.tasks.qubit.check_t1.task import TASK as T1
from qubitune.tasks.qubit.check_t2_echo.task import TASK as ECHO
from tests.tasks.bench import Bench

LIFETIMES = pytest.mark.parametrize("task", [T1, ECHO], ids=lambda task: task.spec.name)


@LIFETIMES
@pytest.mark.parametrize("seed", range(4))
def test_a_stale_frequency_and_amplitude_do_not_bias_a_lifetime(task, seed):
    bench = Bench(seed, faults=["0:ramsey_alias=2MHz"])
    (name, (value, _)), *_ = bench.run(task, precision=2).values.items()
    assert value == pytest.approx(bench.true_values()[name], rel=0.06)


@LIFETIMES
@pytest.mark.parametrize("fault", ["short_t1=1us", "long_t1=120us", "long_t1=600us"])
@pytest.mark.parametrize("stored_us", [None, 15, 300])
def test_a_lifetime_far_from_the_stored_one_is_followed(task, fault, stored_us):
    bench = Bench(2, faults=[f"0:{fault}"])
    if stored_us:
        bench.stored |= {"t1": stored_us, "t2_echo": stored_us}
    assert bench.run(task).status == "SUCCESS"
    assert bench.wrong_values() == []


@LIFETIMES
def test_more_precision_is_delivered(task):
    (usual, *_), (finer, *_) = (Bench(2).run(task, precision=p).values.values() for p in (1, 3))
    assert usual.error / usual.value <= 0.029
    assert finer.error / finer.value <= 0.029 / 3


@LIFETIMES
def test_a_fixed_sweep_is_one_round(task):
    bench = Bench(2)
    assert bench.run(task, time_range=(0, 100e3), shots=1024).status == "SUCCESS"
    assert [program.shots for program in bench.programs] == [1024]
    assert bench.wrong_values() == []


@LIFETIMES
def test_a_fixed_sweep_that_misses_the_decay_yields_nothing(task):
    bench = Bench(1)
    finding = bench.run(task, time_range=(0, 10e3), shots=1024)
    assert (finding.status, finding.values) == ("OUT_OF_WINDOW", {})


def test_a_fixed_rest_too_short_for_t1_yields_nothing():
    finding = Bench(faults=["0:long_t1=120us"]).run(T1, interval=50e3)
    assert (finding.status, finding.values) == ("OUT_OF_WINDOW", {})


def test_a_decay_with_two_rates_is_not_reported_as_one():
    bench, fast = Bench(2, faults=["0:long_t1=100us"]), Bench(2, faults=["0:short_t1=4us"])

    def play(program, slow=bench.play):
        return tuple((a + b) / 2 for a, b in zip(slow(program), fast.play(program), strict=True))

    bench.play = play
    assert bench.run(T1).status == "NON_EXPONENTIAL"


@pytest.mark.parametrize("fault", ["weak_drive=0.35", "detuned=12MHz", "detuned=5MHz"])
def test_a_pulse_that_barely_flips_the_qubit_gives_no_t1(fault):
    # Fitted anyway, it would be up to 20 % short.
    finding = Bench(1, faults=[f"0:{fault}"]).run(T1)
    assert finding.status in ("POOR_PULSE", "NO_SIGNAL") and not finding.values
