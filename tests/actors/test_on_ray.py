from pathlib import Path

from qubitune import Lab
from qubitune.api.terminal import progress

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_example_campaign_gives_the_same_with_an_actor_for_each_qubit(
    shared_ray, tmp_path, monkeypatch
):
    import ray

    names = set()
    monkeypatch.setattr(
        progress.ProgressBar, "update", lambda *_, **__: names.update(ray.util.list_named_actors())
    )
    reports = []
    for use_ray in (True, False):
        with Lab(EXAMPLES / "chip.yaml", state=tmp_path / str(use_ray), use_ray=use_ray) as lab:
            reports.append(lab.run(EXAMPLES / "campaign.yaml", quiet=True))
            assert (lab.wrong_commits(reports[-1]), reports[-1].needs_a_person) == ([], {})
    on_ray, in_process = ({t: (q.committed, q.jobs) for t, q in r.qubits.items()} for r in reports)
    assert on_ray == in_process
    assert "t1" in on_ray["0"][0]
    assert "t1" not in on_ray["4"][0]
    runners = sorted(name.split()[2] for name in names if name.startswith("plan runner"))
    assert runners == [f"Q{qubit}" for qubit in range(8)]
