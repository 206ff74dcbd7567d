"""Plan, campaign and chip files: one message for every mistake, and nothing written."""

import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import qubitune.tasks
from qubitune import BadInputError, Lab
from qubitune.api.cli.main import app
from qubitune.tasks.catalog import load_catalog

EXAMPLES = Path(__file__).parents[2] / "examples"
RABI_PAGE = Path(qubitune.tasks.__file__).parent / "qubit" / "check_rabi" / "task.md"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab("twin-16", state=tmp_path_factory.mktemp("state") / "none")


def problems(lab, plan):
    with pytest.raises(BadInputError) as refusal:
        lab.validate(plan)
    return str(refusal.value)


def test_one_message_lists_every_problem_of_plan_and_chip_and_nothing_is_written(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("plan.yaml").write_text(
        "nodes:\n"
        "  - id: a\n"
        "    task: CheckRabbi\n"
        "    on_pas: b\n"
        "  - {id: b, task: CheckT1, candidates: [T1], on_pass: c, run_parameters: {shots: many}}\n"
        "max_node_visits: 0\n"
    )
    chip = (EXAMPLES / "chip.yaml").read_text()
    chip = chip.replace("[5, 7]]", "[5, 8]]").replace("frequency: 4.6,", "frequency: 4.6e9,")
    Path("chip.yaml").write_text(chip.replace("Q01: {mux:", "Q01: {muxx:"))
    result = CliRunner().invoke(app, ["run", "plan.yaml", "--chip", "chip.yaml", "--json"])
    assert result.exit_code == 2
    for expected in (
        "plan.yaml:3: nodes[0].task: no task 'CheckRabbi'; did you mean 'CheckRabi'?",
        "plan.yaml:4: nodes[0].on_pas: unknown key; did you mean 'on_pass'?",
        "plan.yaml:5: nodes[1].candidates: CheckT1 gives no 'T1'; did you mean 't1'?",
        "plan.yaml:5: nodes[1].on_pass: no node 'c'",
        "plan.yaml:5: nodes[1].run_parameters.shots: must be a finite number",
        "plan.yaml:6: max_node_visits: must be greater than or equal to 1",
        "qubits.Q01.muxx: unknown key; did you mean 'mux'?",
        "qubit_frequency: 4.6e+09 is above 15; give it in GHz",
        "couplings[9]: no qubit 8",
    ):
        assert expected in result.stderr
    assert len(json.loads(result.stdout)["problems"]) >= 9
    assert sorted(path.name for path in tmp_path.iterdir()) == ["chip.yaml", "plan.yaml"]


T1 = {"id": "t1", "task": "CheckT1"}
EF = {"task": "CheckEFSpectroscopy"}


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ([T1, T1], "also nodes[0]"),
        *(([T1 | {"id": name}], "is reserved") for name in ("$complete", "$default", "$escalate")),
        ([T1 | {"on_pass": "t1"}], "for ever"),
        ([T1 | {"on_rollback": "$complete"}], "cannot complete after a rollback"),
        ([T1 | {"on_pass": "$complete"}, {"task": "CheckT2Echo"}], "nothing leads to 'node-1'"),
        ([T1 | {"candidates": []}], "commit_on_success: false"),
        (
            {"nodes": [{"task": "Nope"}], "grant": {"output_bounds": {"t11": {}}}},
            "did you mean 't1'",
        ),
        ({"nodes": [T1], "grant": {"quality_gates": {"R2": {"minimum": 0.5}}}}, "write r2"),
        ([T1 | {"candidates": "t2"}, EF], "put ConfigureEF before it"),
        (
            {"run_parameters": {"shot": 1}, "groups": [{"targets": 0, "nodes": [T1]}]},
            "of any group",
        ),
        ([T1 | {"recovery": True}], "nowhere to start"),
        ([{"task": "CheckChevron"}], "only rough values"),
        ([T1 | {"parameter_overrides": {"shots": 5}}], "move it to `run_parameters`"),
        ([T1 | {"parameter_overrides": {"qubit_frequency": 8e9}}], "give it in GHz"),
        ([T1 | {"run_parameters": {"shots": 1.5}}], "a whole number"),
        ([T1 | {"run_parameters": {"time_range": [9, 1]}}], "must rise"),
        ([T1 | {"run_parameters": {"readout_duration": 500}}], "the same for every node"),
        ({"nodes": [T1], "run_parameters": {"shot": 5}}, "did you mean 'shots'"),
        ({"nodes": [T1], "planner": "os.system"}, "no planner"),
        ({"nodes": [T1], "stages": [{"nodes": [T1]}]}, "keep one"),
        ({"name": "empty"}, "nothing to run"),
        ({"nodes": [T1], None: 1, 0.5: 1}, "None: unknown key"),
        ({"nodes": [T1], "grant": {"max_actions": 15}}, "need 16 actions"),
        ({"nodes": [T1], "grant": {"max_chip_seconds": 1}}, "s of hardware time"),
        ({"nodes": [T1], "grant": {"output_bounds": {"t1": {"min": 1}}}}, "did you mean 'minimum'"),
        ({"groups": [{"targets": "mux:9", "plan": "tunup"}]}, "did you mean 'tuneup'"),
        ({"groups": [{"targets": "mux:9", "plan": "tuneup"}]}, "groups[0].targets"),
        ({"nodes": [T1], "start_from": "design"}, "needs hpi_amplitude"),
        ([EF], "put ConfigureEF before it"),
        ([{"task": "ConfigureEF"}, {"task": "Configure"}, EF], "no other reconfiguration"),
        ([{"task": "ConfigureEF"}, EF | {"reconfigure_before_task": True}], "no other reconf"),
        ({"nodes": [{"task": "Configure"}], "grant": {"allow_reconfigure": False}}, "allow_reconf"),
    ],
)
def test_a_faulty_plan_is_refused_with_its_fix(lab, plan, expected):
    assert expected in problems(lab, plan)


def test_inputs_must_be_there_on_every_path(lab):
    hpi = {"id": "hpi", "task": "CreateHPIPulse"}
    assert lab.validate({"start_from": "design", "nodes": [hpi, T1]})
    assert lab.validate({"start_from": "design", "stages": [{"nodes": [hpi]}, {"nodes": [T1]}]})
    skipping = {"start_from": "design", "nodes": [hpi | {"on_rollback": "t1"}, T1]}
    assert "run CreateHPIPulse first" in problems(lab, skipping)
    unwritten = [{"nodes": [hpi], "commit_on_success": False}, {"nodes": [T1]}]
    assert "needs hpi_amplitude" in problems(lab, {"start_from": "design", "stages": unwritten})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.yaml", b"\xef\xbb\xbfnodes:\r\n- task: CheckT1\r\n  run_parameters: {shots: 1e3}\r\n"),
        ("p.yaml", "- {task: CheckT1, run_parameters: {shots: 1000}} # µs".encode("utf-16")),
        (
            "p.json",
            b'\xef\xbb\xbf[\n\t{"task_name": "CheckT1", "candidate_parameter": "t1",\n'
            b'\t"run_parameters": {"shots": 1000}}]',
        ),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(lab, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    (node,) = lab.prepare(tmp_path / name).request.plans[0].nodes
    assert (node.task, node.candidates, node.run_parameters) == (
        "CheckT1",
        ("t1",),
        {"shots": 1000},
    )


def test_a_number_in_exponent_form_is_a_number(lab, tmp_path):
    (tmp_path / "p.yaml").write_text(
        "- {task: CheckRabi, parameter_overrides: {control_amplitude: 1e-3}}"
    )
    (node,) = lab.prepare(tmp_path / "p.yaml").request.plans[0].nodes
    assert node.parameter_overrides == {"control_amplitude": 0.001}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("p.yaml", b"", "is empty"),
        ("p.yaml", b"nodes:\n\t- task: CheckT1", "p.yaml:2: not valid YAML"),
        ("p.yaml", b"name: a\nname: b", "duplicate key"),
        ("p.json", b'{"name": "a", "name": "b"}', "stands twice"),
        ("p.yaml", b"name: \xb5s", "UTF-8"),
        ("p.yaml", b"#" * 4_000_001, "over the limit"),
        ("p.yaml", b"nodes: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_is_refused_with_the_cause(lab, tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    assert expected in problems(lab, tmp_path / name)


def test_two_spellings_of_one_qubit_in_a_chip_file_are_an_error(tmp_path):
    (tmp_path / "c.yaml").write_text((EXAMPLES / "chip.yaml").read_text().replace("Q06:", "q7:"))
    with pytest.raises(BadInputError, match="q7 and Q07 are the same qubit"):
        Lab(tmp_path / "c.yaml")


def test_a_replaced_table_is_checked_against_the_tasks_statuses(tmp_path):
    shutil.copy(RABI_PAGE, tmp_path)
    page = tmp_path / "task.md"
    page.write_text(
        page.read_text()
        .replace("  RAPID_DECAY:", "  RAPID_DEKAY:")
        .replace("task: CheckChevron", "task: Chevron", 1)
    )
    with pytest.raises(BadInputError) as refusal:
        load_catalog([tmp_path])
    for expected in ("no entry for RAPID_DECAY", "cannot report this status", "no task 'Chevron'"):
        assert expected in str(refusal.value)
