"""Damaged input is read or refused, and raises nothing else.

Seeded and quick. Set QUBITUNE_FUZZ_FACTOR=100 for a search that is a hundred times longer.
"""

import copy
import json
import os
import random
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
import yaml

from qubitune import BadInputError, Lab, analyze
from qubitune.api.setup.chip_file import load_chip
from qubitune.api.setup.plan_file import BUILT_IN_PLANS
from qubitune.api.traces.files import read_trace
from qubitune.graph.targets import Selector
from qubitune.hardware.lab_files.parameter_files import all_values
from qubitune.hardware.qubex.files.params import QubexParams
from qubitune.model.chip import target_order
from qubitune.model.reading.documents import Document
from qubitune.tasks.analysis import KINDS

FACTOR = int(os.environ.get("QUBITUNE_FUZZ_FACTOR", "1"))
EXAMPLES = Path(__file__).parents[2] / "examples"
ODD_VALUES = [
    *(None, True, 0, -1, 1, 7, 2**63, 10**39, 10**400, 0.5, 1e308, -1e308, 5e-324, float("nan")),
    *("", " ", "all", "$complete", "Q07", "0-", "a.b[0]", "٣", "²", "\0", "\x1b[0m", "x" * 300),
    *("~nobody-has-this-name", "/", "tuneup", "twin", "qubex", "CheckT1", "mux:0", "stale:1e9d"),
    *([], {}, [[]], [None], [1, 2], [1e308, -1e308], {1: 2}, {None: None}, {"name": "twin"}),
]
ODD_BYTES = [
    *(bytes([each]) for each in b"\0\t\n\r \"#%&'*,-.0:;<>?[]e{|}\x85\xff"),
    *(b"&a ", b"*a", b"<<: ", b"!!set ", b"!!int ", b"---\n", b"? ", b"\\ud800", b"9" * 400),
    *(b"1e999", b"nan", b"1.000", b"1,000", "\ufeff".encode(), "²".encode(), "\u2028".encode()),
]


def entries(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from entries(data[key])


def with_odd_values(data, rng):
    data = copy.deepcopy(data)
    for _ in range(rng.randint(1, 2)):
        (parent, key), (other, its_key) = rng.choices(list(entries(data)) or [([0], 0)], k=2)
        value = copy.deepcopy(rng.choice([other[its_key], *rng.choices(ODD_VALUES, k=3)]))
        if (how := rng.random()) < 0.15:
            del parent[key]
        elif how < 0.35 and isinstance(parent, dict):
            parent[rng.choice([its_key, rng.choice(ODD_VALUES[:30])])] = parent.pop(key)
        else:
            parent[key] = value
    return data


def with_odd_bytes(text, rng):
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(text) + 1), rng.randrange(len(text) + 1)
        piece = rng.choice([b"", text[other : other + 30], *rng.choices(ODD_BYTES, k=4)])
        text = text[:at] + piece + text[at + rng.choice((0, 0, 1, 8)) :]
    return text


def damaged_file(path, originals, rng):
    """YAML or JSON, damaged in its values or in its text."""
    text = rng.choice(originals)
    if rng.random() < 0.3:
        text = with_odd_bytes(text, rng)
    else:
        data = with_odd_values(Document.parse("original.yaml", text).data, rng)
        as_json = path.stem != "t1" and rng.random() < 0.3
        text = (
            json.dumps(data)
            if as_json
            else yaml.dump(data, Dumper=yaml.CSafeDumper, sort_keys=False)
        ).encode()
        path = path.with_suffix(".json") if as_json else path
    path.write_bytes(text)
    return path


def search(attempt, rounds):
    """Both outcomes must occur, or the damage is too light or too heavy to find anything."""
    refused = 0
    for seed in range(rounds * FACTOR):
        try:
            attempt(random.Random(seed))
        except BadInputError as error:
            refused += 1
            assert 1 <= len(error.problems) <= 101, seed
            assert "\x1b" not in str(error) and str(error).encode(), seed
        except Exception as error:
            error.add_note(f"with the seed {seed}")
            raise
    assert 0.02 < refused / (rounds * FACTOR) < 0.98


def test_plans(tmp_path):
    lab = Lab("twin-16", state=tmp_path / "none")
    campaign = b"""
        run_parameters: {shots: 500}
        pause_when_failing: 0.5
        grant:
          max_actions: 500
          max_chip_seconds: 10000
          output_bounds: {qubit_frequency: {minimum: 0.9, relative_to: design, by: factor}}
          qubit_bounds: {1: {output_bounds: {t1: {minimum: 1, maximum: 500}}}}
          quality_gates: {r2: {minimum: 0.5}}
        groups:
          - {targets: [0-3, mux:1], plan: [tuneup], step_timeout_seconds: 60}
          - targets: 9
            max_node_executions: 9
            stages:
              - nodes:
                  - {id: a, task: CheckRabi, parameter_overrides: {control_amplitude: 0.05}}
                  - {task: CheckT1, on_rollback: a, run_parameters: {time_range: [100, 90000]}}
    """
    originals = [campaign, campaign, *(path.read_bytes() for path in BUILT_IN_PLANS.values())]

    def attempt(rng):
        if prepared := lab.prepare(damaged_file(tmp_path / "plan.yaml", originals, rng)):
            json.dumps(prepared.to_json(), allow_nan=False)
            assert type(prepared.request).model_validate_json(prepared.request.model_dump_json())

    search(attempt, 50)


def test_chips(tmp_path):
    small = b"""
        id: small
        backend: {name: twin, options: {seed: 1, faults: 0.1, placed_faults: ["0:detuned=15MHz"]}}
        design: {anharmonicity: -0.3, control_amplitude: 0.05, readout_amplitude: 0.1,
                 qubit_frequency: 5, readout_frequency: 7}
        qubits: {0: {mux: 0, boxes: [a], position: [0, 1]}, A1: {mux: x, boxes: [a, b]}}
        groups: {left: [0, A1], both: "left,colour:0"}
        conflicts: {mixed_box_classes: true, also: [[0, A1]]}
        max_amplitude: 0.9
    """
    originals = [small, small, (EXAMPLES / "chip.yaml").read_bytes()]

    def attempt(rng):
        chip, _ = load_chip(damaged_file(tmp_path / "chip.yaml", originals, rng))
        assert all(set(each) <= set(chip.qubits) for each in Selector(chip).groups().values())
        assert type(chip).model_validate_json(chip.model_dump_json()).qubits == chip.qubits

    search(attempt, 100)


def test_a_labs_parameter_files(tmp_path):
    original = b"meta: {unit: us, default: 30}\ndata:\n  Q00: 40.5\n  Q01:\n  2: &a 7\n  3: *a\n"

    def attempt(rng):
        damaged_file(tmp_path / "t1.yaml", [original], rng)
        values = all_values(QubexParams(tmp_path, 16))
        assert all(np.isfinite(list(own.values())).all() for own in values.values())

    search(attempt, 150)


def test_targets():
    chip = load_chip(EXAMPLES / "chip.yaml")[0]
    pieces = [*"0137-,: .dQ", "all", "failed", "mux:", "box:", "colour:", "stale:", *chip.groups]
    pieces += ["not ", " and ", " or ", "(", ")", "(" * 2000, "not " * 2000, "t1<", ">=", "suspect"]
    pieces += ["9" * 5000, "1e3", "٣", "²", "\0", "\ud800"]

    def attempt(rng):
        selector = Selector(chip, {}, datetime.now(UTC))
        text = "".join(rng.choices(pieces, k=rng.randint(0, 4)))
        chosen = selector.select(text)
        assert chosen == sorted(set(chosen) & set(chip.qubits), key=target_order)
        assert selector.select([text, text]) == chosen

    search(attempt, 1000)


@pytest.mark.filterwarnings("error")
def test_traces(tmp_path):
    def attempt(rng):
        kind, (separator, mark) = rng.choice(list(KINDS)), rng.choice([",.", ";,", "\t.", " ."])
        header = [KINDS[kind].axis, *rng.choice([("i", "q"), ("mag_db", "phase_deg")])]
        rows = [header, *([n, f"{0.8**n:.4f}", f"{rng.random():.3f}"] for n in range(12))]
        text = "\n".join(separator.join(map(str, row)) for row in rows).replace(".", mark)
        (path := tmp_path / "trace.csv").write_bytes(with_odd_bytes(text.encode(), rng))
        x, signal = read_trace(path, kind)
        assert x.shape == signal.shape
        found = analyze(kind, x, signal)
        assert found.value is None or np.isfinite([found.value, found.error]).all()

    search(attempt, 200)
