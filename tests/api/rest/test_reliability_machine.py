"""Random histories of a served qubit, against a model that keeps its own books."""

import json
import random
import re
from collections import Counter
from dataclasses import dataclass

import pyarrow.parquet as pq
import pytest

from qubitune import Client, QubituneError, Records, write_report
from qubitune.api.mcp.tools import AgentTools
from qubitune.hardware.lab_files.parameter_files import all_values
from qubitune.hardware.qubex.files.params import QubexParams
from tests.api.rest.harness import ok
from tests.engine.records.folders import fill
from tests.engine.records.test_record_commands import cli
from tests.support.scripted import failure, success

FREQUENCY, AMPLITUDE = "qubit_frequency", "control_amplitude"
TASKS = {FREQUENCY: "Tune", AMPLITUDE: "Drive"}
# What the scripted Drive declares, and what holds for an amplitude that no task measured.
MEASURED_WITHIN_GHZ, GIVEN_WITHIN_GHZ = 1e-4, 0.01


@dataclass(eq=False)
class Value:
    """One object for as long as it is the same value, through reverts too."""

    number: float
    origin: str
    born: int
    at_ghz: float
    result: dict | None = None
    marked: int | None = None


class Machine:
    def __init__(self, server, script, folder, seed):
        self.server, self.script, self.folder = server, script, folder
        self.random, self.clock, self.reached = random.Random(seed), 0, Counter()
        self.records, self.agent = Records(state=server.state), server.session(max_actions=1000)
        self.values = {
            FREQUENCY: Value(5.0, "imported", 0, 5.0),
            AMPLITUDE: Value(0.1, "imported", 0, 5.0),
        }
        self.past, self.failed, self.campaigns = {1: dict(self.values)}, set(), {}

    def pick(self):
        """Every number is new, so that it names its value."""
        name = self.random.choice(list(TASKS))
        near = self.random.choice([5.0, 5.00005, 5.003, 5.05] if name == FREQUENCY else [0.1, 0.3])
        return name, round(near + 1e-7 * self.clock, 9)

    def store(self, name, number, origin, result=None):
        at_ghz = self.values[FREQUENCY].number
        self.values[name] = Value(number, origin, self.clock, at_ghz, result)

    def mark(self, *values):
        for each in values:
            each.marked = self.clock

    def every_value(self):
        return list(dict.fromkeys(v for values in self.past.values() for v in values.values()))

    def is_suspect(self, name):
        own, frequency = self.values[name], self.values[FREQUENCY]
        if own.marked or name == FREQUENCY:
            return bool(own.marked)
        within = MEASURED_WITHIN_GHZ if own.origin == "measured" else GIVEN_WITHIN_GHZ
        if has_moved := abs(frequency.number - own.at_ghz) > within:
            self.reached["moved input"] += 1
        born = 0 if own.origin == "imported" else own.born
        return has_moved or (frequency.marked or 0) > born

    def commit(self):
        name, number = self.pick()
        self.script.then(success(**{name: number}))
        report = self.server.finish(self.server.submit([{"task": TASKS[name]}]))
        stored = self.server.client.stored("0")["0"].values[name]
        self.store(name, number, "measured", stored.model_dump())
        self.failed.discard(name)
        self.campaigns[name] = report.campaign_id, self.values[name]

    def fail(self):
        name, _ = self.pick()
        self.script.then(failure("BROKEN"))
        self.server.finish(self.server.submit([{"task": TASKS[name]}]))
        self.mark(self.values[name])
        self.failed.add(name)

    def dismiss(self):
        self.server.client.by_hand.dismiss("0")
        self.failed.clear()

    def set_by_hand(self):
        name, number = self.pick()
        self.server.client.by_hand.set_values(0, {name: number})
        self.store(name, number, "manual")

    def import_one(self):
        name, number = self.pick()
        folder = fill(self.folder / f"in{self.clock}", {f"{name}.yaml": f"data: {{0: {number}}}"})
        self.records.import_folder(folder)
        self.store(name, number, "imported")

    def object_to_a_result(self):
        if not (measured := [each for each in self.every_value() if each.result]):
            return
        value = self.random.choice(measured[-3:])
        found, value.result = value.result, None
        if self.random.random() < 0.5:
            path = f"/task-results/{found['task_id']}/verdicts"
            ok(self.server.post(path, {"agrees": False, "status": "OTHER"}))
        else:
            path = f"/agent-sessions/{found['session_id']}/actions/{found['action_id']}/veto"
            ok(self.server.post(path, {"reason": "a spur"}))
        self.mark(value)

    def cool_down(self):
        self.server.client.by_hand.declare_cooldown()
        self.mark(*self.every_value())

    def revert(self):
        revision = self.random.choice(list(self.past)[-8:])
        if self.past[revision] != self.values:
            self.records.revert(0, revision)
            self.values = dict(self.past[revision])
            self.reached["revert"] += 1

    def apply(self):
        start = {FREQUENCY: 4.0, AMPLITUDE: 0.9}
        files = {f"{name}.yaml": f"data: {{0: {number}}}" for name, number in start.items()}
        folder = fill(self.folder / f"out{self.clock}", files)
        try:
            self.records.apply(stored=True, targets="0", folder=folder, keep="ours")
        except QubituneError:
            self.reached["refused apply"] += 1
        held = all_values(QubexParams(folder, 8))["0"]
        written = {name for name in start if held[name] != start[name]}
        for name in written:
            assert held[name] == pytest.approx(self.values[name].number, rel=1e-10)
            assert not self.is_suspect(name)
            self.reached[f"applied {self.values[name].origin}"] += 1
        good = {
            n for n, v in self.values.items() if v.origin != "imported" and not self.is_suspect(n)
        }
        # A pulse goes only to files that have its frequency.
        assert (
            written >= good
            if FREQUENCY in good
            else AMPLITUDE not in written or FREQUENCY in written
        )

    def step(self):
        self.clock += 1
        changes = [self.commit] * 5 + [self.set_by_hand, self.import_one, self.revert] * 2
        others = [self.object_to_a_result] * 2 + [self.fail, self.dismiss, self.cool_down]
        self.random.choice(changes + others + [self.apply] * 4)()
        stored = self.server.client.stored("0")["0"]
        self.past[stored.revision] = dict(self.values)
        assert {n: (v.value, v.origin, v.suspect) for n, v in stored.values.items()} == {
            n: (v.number, v.origin, self.is_suspect(n)) for n, v in self.values.items()
        }
        assert ("0" in self.server.client.stored("failed")) == bool(self.failed)
        assert any(q.target == "0" for q in self.server.client.questions()) == bool(self.failed)
        if self.clock % 4 == 0:
            self.compare_surfaces(stored)

    def compare_surfaces(self, stored):
        server, doubts = self.server, {name: each.doubt for name, each in stored.values.items()}
        assert all(bool(each.doubt) == each.suspect for each in stored.values.values())
        self.records.export(self.folder / f"export{self.clock}", "0", raw=False, since=None)
        rows = pq.read_table(self.folder / f"export{self.clock}/parameters.parquet").to_pylist()
        with Client(server.url, self.agent.token) as client:
            for_agents = AgentTools(client).read_chip("0")["stored"]["0"]
        printed = json.loads(cli(server.state, "params", "--json"))["qubits"]["0"]
        surfaces = {
            "params": printed["values"],
            "mcp": for_agents["values"],
            "export": {row["parameter"]: row for row in rows if row["current"]},
            "explain": {n: dict(self.records.explain(0, n).stored) for n in doubts},
        }
        on_map, page = server.get("/console/overview")["qubits"][0], server.get("/console/qubits/0")
        surfaces |= {
            "map": {name: {"doubt": shown[2]} for name, shown in on_map["values"].items()},
            "page": {name: {"doubt": shown[2]} for name, shown in page["values"].items()},
            "plots": {n: {"doubt": each["points"][-1][3]} for n, each in page["history"].items()},
        }
        for surface, values in surfaces.items():
            assert {name: each["doubt"] for name, each in values.items()} == doubts, surface
        assert printed["health"] == for_agents["health"] == stored.health
        assert on_map["state"] == page["state"] == stored.health
        text = cli(server.state, "params", "--targets", "0")
        assert all(doubt in text for doubt in doubts.values() if doubt)
        for name, (campaign_id, value) in self.campaigns.items():
            (changed,) = server.get("/console/changes", campaign=campaign_id)["qubits"]
            doubt = server.client.report(campaign_id).qubits["0"].suspect.get(name)
            assert changed["values"][name][2] == doubt
            if value is self.values[name]:
                assert doubt == doubts[name]
            if self.clock % 20 == 0:
                out = self.folder / "report.html"
                text = write_report(out, state=server.state, campaign_id=campaign_id).read_text()
                assert re.findall(r"Q0 suspect: \w+ (.*)</li>", text) == [doubt] * bool(doubt)


@pytest.mark.parametrize("seed", range(2))
def test_no_surface_shows_or_applies_a_value_whose_inputs_have_moved(
    make_server, script, tmp_path, seed
):
    machine = Machine(make_server(), script, tmp_path, seed)
    for _ in range(100):
        machine.step()
    wanted = {"moved input", "revert", "refused apply", "applied measured", "applied manual"}
    assert machine.reached.keys() >= wanted
