"""Whole plans on a public platform that is made tunable. A benchmark runs all of its qubits."""

import pytest

import qubitune

pytest.importorskip("qibolab")
pytest.importorskip("qblox_instruments")

from tests.backends.qibolab.flux.twinned import twinned_campaigns


@pytest.mark.parametrize("public_platform", ["qw5q_platinum"], indirect=True)
def test_every_job_of_a_pair_assembles_and_its_cz_is_applied(public_platform, tmp_path):
    plans = [("bringup", "0,2"), ("tuneup", "2"), ("couplings", "coupling:0-2")]
    for each in twinned_campaigns(public_platform, tmp_path, plans):
        assert each.unplayed == []
        assert {own.transition for own in each.targets.values()} == {"pass"}, each.targets
    done = qubitune.Records(state=tmp_path / "state").apply(stored=True)
    assert {"flux_bias", "flux_tail_time", "cz_amplitude", "cz_gate_fidelity"} <= {
        each.parameter for each in done.values
    }
    assert any("now pulses 1/flux" in remark for remark in done.remarks)
