"""The short form of `benchmarks/backends/qibolab_cz.py`, on the emulator's own physics."""

import pytest

import qubitune

pytest.importorskip("qibolab")

# As that benchmark found it.
FOUND = {
    **{"cz_reversed": 1.0, "cz_amplitude": 0.145671, "cz_second_amplitude": -0.145627},
    **{"cz_length": 24.0, "cz_ramp": 3.0804, "cz_padding": 4.0},
    **{"cz_pulsed_phase": -2.732, "cz_partner_phase": 0.0504},
}


def test_the_chevron_finds_the_resonance_and_an_applied_gate_is_a_cz(emulator_folder, tmp_path):
    from benchmarks.backends.qibolab_cz import platforms_cz

    state, settings = tmp_path / "state", {"amplitude_range": [0.13, 0.17], "shots": 4000}
    with qubitune.Lab(emulator_folder / "tunable.yaml", state=state, use_ray=False) as lab:
        found = lab.by_hand.measure("CheckCZChevron", "0-1", settings).result.values
        commit_id = lab.by_hand.set_values("0-1", FOUND).commit_id
    assert found["cz_reversed"].value == 1
    sizes = [abs(found[name].value) for name in ("cz_amplitude", "cz_second_amplitude")]
    assert sizes == pytest.approx([0.1456] * 2, rel=0.01)

    qubitune.Records(state=state).apply(commit_id)
    gate = platforms_cz(emulator_folder / "tunable")
    assert gate.is_good and gate.own_deg == pytest.approx((0, 0), abs=2), gate
