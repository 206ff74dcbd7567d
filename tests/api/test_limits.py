"""Input past a limit is refused before the work, and large honest input still reads."""

import json
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from qubitune import BadInputError, Lab
from qubitune.api.cli.main import app
from qubitune.api.setup.chip_file import load_chip
from qubitune.api.traces.files import read_trace
from qubitune.graph.targets import Selector
from qubitune.hardware.twin.chips import twin_chip
from qubitune.model.errors import suggest
from qubitune.model.reading.documents import Document

T1 = {"task": "CheckT1"}
CHIP = twin_chip("twin-16").model_dump(mode="json", exclude_defaults=True)
DOUBLING = "k0: &k0 {a: 0}\n" + "".join(f"k{n + 1}: &k{n + 1} <*k{n}, *k{n}>\n" for n in range(60))
OVERSIZED = {
    "aliases": (DOUBLING.replace("<", "[").replace(">", "]"), "over 150,000 keys and values"),
    "merges": (DOUBLING.replace("<", "{<<: [").replace(">", "]}"), "over 150,000 keys and values"),
    "aliased text": (f"a: &a {'x' * 10**5}\nb: [{'*a, ' * 50}]", "characters of text"),
    "a circle": ("a: &a [*a]", "no anchor that ends above it"),
    "nesting": ("[" * 40 + "]" * 40, "over 32 levels"),
    "endless nesting": ("[" * 10**5, "nest"),
    "a number": ("a: 1" + "0" * 5000, "over 40 digits"),
    "a key": ("k" * 300 + ": 1", "key of over 256 characters"),
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab("twin-16", state=tmp_path_factory.mktemp("state") / "none")


def refusal(call, *arguments):
    with pytest.raises(BadInputError) as refused:
        call(*arguments)
    return refused.value


@pytest.mark.parametrize("kind", OVERSIZED)
def test_oversized_yaml_is_refused_as_a_plan_a_chip_and_a_qubex_folder(lab, tmp_path, kind):
    text, expected = OVERSIZED[kind]
    (path := tmp_path / "wiring.yaml").write_text(text)
    assert expected in str(refusal(lab.validate, path))
    assert expected in str(refusal(load_chip, path))
    assert expected in str(refusal(load_chip, tmp_path))


@pytest.mark.parametrize(
    "command", ["run t1.yaml --chip twin-16", "validate tuneup --chip t1.yaml", "params import ."]
)
def test_commands_refuse_aliases_that_expand(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t1.yaml").write_text(OVERSIZED["aliases"][0])
    chip = [] if "--chip" in command else ["--chip", "twin-16"]
    result = CliRunner().invoke(app, [*command.split(), *chip], catch_exceptions=False)
    assert (result.exit_code, "over 150,000 keys" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[" * 600 + "]" * 600, "over 32 levels"),
        ("[" * 10**5, "over 32 levels"),
        ('{"max_node_visits": 1' + "0" * 400 + "}", "over 40 digits"),
        ('{"name": "\\ud800"}', "half of a Unicode character"),
        (json.dumps([0] * 150_000), "over 150,000 keys and values"),
    ],
    ids=lambda text: text[:20],
)
def test_oversized_json_is_refused(lab, tmp_path, text, expected):
    (path := tmp_path / "plan.json").write_text(text)
    assert expected in str(refusal(lab.validate, path))


def test_python_data_that_is_shared_or_circular_is_refused(lab):
    shared, circle = [0], []
    circle.append(circle)
    for _ in range(30):
        shared = [shared, shared]
    for data, expected in ((shared, "over 150,000"), (circle, "contains itself")):
        assert expected in str(refusal(lab.validate, {"nodes": data}))
        assert expected in str(refusal(load_chip, CHIP | {"couplings": data}))


@pytest.mark.parametrize(
    "plan",
    [
        {"nodes": [T1]} | {f"key{n}": 1 for n in range(5000)},
        {"nodes": [T1], "grant": {"output_bounds": {f"key{n}": {} for n in range(5000)}}},
        {"nodes": [{"task": f"{n}" + "x" * 10_000} for n in range(200)]},
        {"groups": [{"targets": f"none{n}", "nodes": [T1]} for n in range(500)]},
    ],
)
def test_the_list_of_problems_is_capped(lab, plan):
    error = refusal(lab.validate, plan)
    assert len(error.problems) == 101
    assert str(error).startswith("over 100 problems")
    assert max(len(problem.message) for problem in error.problems) <= 2000


@pytest.mark.parametrize("path", ["a\0b", "a" * 5000, "~nobody-has-this-name/plan.yaml"])
def test_a_path_that_cannot_exist_is_refused(lab, path):
    folder = {"backend": {"name": "qubex", "options": {"folder": path}}}
    assert "no usable path" in str(
        refusal(lab.validate, {"groups": [{"targets": 0, "plan": path}]})
    )
    assert "no usable path" in str(refusal(load_chip, path))
    assert "no usable path" in str(refusal(load_chip, folder))


def test_too_many_nodes_conflicts_and_terms_are_refused(lab):
    groups = [{"targets": "all", "plan": ["tuneup"] * 20}] * 200
    assert "over 20,000 nodes" in str(refusal(lab.validate, {"groups": groups}))
    groups = [{"targets": "all", "nodes": [T1] * 200}] * 32
    assert "100,000 nodes, counted qubit" in str(refusal(lab.validate, {"groups": groups}))
    one_box = {n: {"mux": n, "boxes": ["a"]} for n in range(1100)}
    assert "604,450 pairs" in str(refusal(load_chip, CHIP | {"qubits": one_box}))
    chained = {f"g{n}": f"g{n + 1}" for n in range(2000)} | {"g2000": "0"}
    assert "nested over 32" in str(refusal(load_chip, CHIP | {"groups": chained}))
    ranges = [f"{first}-{first + n}" for first in range(100) for n in range(900)]
    assert "too many terms" in str(refusal(Selector(twin_chip("twin-1024")).select, ranges))


def test_groups_that_repeat_each_other_are_worked_out_once():
    groups = {"a0": "0", "b0": "1"}
    for n in range(30):
        groups |= dict.fromkeys((f"a{n + 1}", f"b{n + 1}"), f"a{n},b{n}")
    assert Selector(load_chip(CHIP | {"groups": groups})[0]).select("a30") == ["0", "1"]


def test_a_name_is_suggested_from_thousands():
    assert suggest("QB307l", [f"QB{n}x" for n in range(4096)]) == "did you mean 'QB307x'?"


def test_a_chip_file_of_1024_qubits_reads(tmp_path):
    chip = twin_chip("twin-1024")
    (path := tmp_path / "chip.yaml").write_text(
        yaml.dump(chip.model_dump(mode="json"), Dumper=yaml.CSafeDumper)
    )
    assert load_chip(path)[0] == chip


def test_anchors_merges_and_numbers_read_as_yaml_1_2_has_them():
    text = """
        first: &first {a: 1, b: 2}
        second: &second {b: 3, c: 4}
        merged: {a: 0, <<: [*first, *second]}
        same: *second
        values: [1e-3, 010, 0x1F, 1_000, -.5, no, True, ~, '7', !!str 8, 2027-01-02, mux:4]
    """
    data = Document.parse("file.yaml", text.encode()).data
    assert (data["merged"], data["same"]) == ({"a": 0, "b": 2, "c": 4}, {"b": 3, "c": 4})
    numbers, others = data["values"][:5], data["values"][5:]
    assert numbers == [0.001, 10, 31, 1000, -0.5]
    assert others == ["no", True, None, "7", "8", "2027-01-02", "mux:4"]


def test_a_trace_may_have_a_spreadsheets_empty_rows_but_not_endless_ones(tmp_path):
    points = "time_ns,signal\r\n" + "".join(f"{n},0.5\r\n" for n in range(20_000))
    (path := tmp_path / "trace.csv").write_text(points + ",\r\n" * 10**6)
    assert len(read_trace(path, "t1")[0]) == 20_000
    path.write_text(points + "\n" * 2 * 10**6)
    result = CliRunner().invoke(app, ["analyze", "t1", str(path)], catch_exceptions=False)
    assert (result.exit_code, "limit of 1,100,000 lines" in result.stderr) == (2, True)
