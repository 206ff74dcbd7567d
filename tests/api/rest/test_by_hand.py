"""An operator takes over."""

from qubitune.api.python.lab import Lab
from tests.api.rest.harness import DRIVE, TUNE, cli, ok, until
from tests.support.rig import TASK_FOLDER
from tests.support.scripted import success


def last_deed(server):
    event = [each for each in server.audit() if each["by"] == "operator"][-1]
    return event["kind"], event["targets"], event["reason"]


def test_held_hardware_stays_idle_while_the_rest_is_calibrated(server, script):
    cli(server, "hold", "1", "--reason", "my notebook")
    assert last_deed(server) == ("hardware_held", ["1"], "my notebook")
    campaign_id = server.submit([TUNE], "0-2")
    until(lambda: server.client.status(campaign_id).progress.passed == 1)
    assert (script.played, server.client.stored("1")["1"].held_by) == (["2"], "operator")
    cli(server, "release", "all")
    assert last_deed(server) == ("hardware_released", ["1"], "")
    assert not server.finish(campaign_id).needs_a_person


def test_an_excluded_qubit_is_measured_only_by_hand(server, script):
    agent = server.session()
    measured = agent.measure()
    script.gate.clear()
    running = server.submit([TUNE, DRIVE])
    until(lambda: len(script.played) == 2)
    cli(server, "exclude", "0", "--reason", "its line is cut")
    assert last_deed(server) == ("qubits_excluded", ["0"], "its line is cut")
    script.gate.set()
    assert "its line is cut" in server.finish(running).qubits["0"].reason
    assert agent.propose()["decision"] == "rejected"
    assert agent.commit(measured).status_code == 409
    assert list(server.finish(server.submit([TUNE], "0-1")).qubits) == ["1"]
    local = Lab(server.service.host_config.chip, state=server.state, task_folders=[TASK_FOLDER])
    assert local.validate([TUNE], "0-1").grant.qids == ("1",)
    assert server.client.by_hand.measure("Tune", 0).result.status == "SUCCESS"
    cli(server, "include", "0")
    assert agent.propose()["decision"] == "authorized"


def test_one_task_runs_with_its_own_sweep_and_writes_only_when_told(server, script):
    script.then(success(qubit_frequency=5.03), success(qubit_frequency=5.04))
    action = cli(server, "measure", "Tune", "Q00", "--set", "window=[1,2]", "--json")
    assert action["execution"]["run_parameters"]["window"] == [1, 2]
    assert last_deed(server)[:2] == ("task_run_by_hand", ["0"])
    assert server.value(0, "qubit_frequency") == 5.0
    assert "Committed" in cli(server, "measure", "Tune", "0", "--commit")
    assert server.value(0, "qubit_frequency") == 5.04


def test_a_value_set_by_hand_is_in_the_history_and_outranks_an_earlier_measurement(server):
    agent = server.session()
    measured = agent.measure()
    cli(server, "set", "0", "qubit_frequency=5.07", "--reason", "from my notebook")
    change = server.client.history(0)[-1]
    assert (change.cause, change.by, list(change.changed)) == (
        "manual",
        "operator",
        ["qubit_frequency"],
    )
    assert last_deed(server) == ("value_set", ["0"], "from my notebook")
    assert "changed in the store" in ok(agent.commit(measured), 409)["detail"]
    assert server.value(0, "qubit_frequency") == 5.07


def test_a_cooldown_makes_every_value_and_every_earlier_measurement_stale(server):
    agent = server.session()
    measured = agent.measure()
    assert "0" not in server.client.stored("stale:1h")
    cli(server, "cooldown", "--yes", "--reason", "after the repair")
    assert last_deed(server) == ("cooldown_declared", [], "after the repair")
    stale = server.client.stored("stale:1h")
    assert len(stale) == 8
    assert all(value.suspect for qubit in stale.values() for value in qubit.values.values())
    assert "cooldown" in ok(agent.commit(measured), 409)["detail"]
    ok(agent.commit(agent.measure()), 201)
    assert "0" in server.client.stored("stale:1h")
    ok(agent.commit(agent.measure("Drive")), 201)
    assert "0" not in server.client.stored("stale:1h")


def test_a_lab_and_a_client_give_the_same_answers(server):
    server.client.by_hand.exclude("0", reason="noisy")
    local = Lab(server.service.host_config.chip, state=server.state, task_folders=[TASK_FOLDER])
    with server.client.by_hand.holding("1", reason="my notebook"):
        assert local.stored("0-1") == server.client.stored("0-1")
        assert local.stored()["1"].held_by and local.stored()["0"].excluded
    assert local.validate([TUNE], "0-1") == server.client.validate([TUNE], "0-1")
    assert local.validate([TUNE], "0") is server.client.validate([TUNE], "0") is None
    assert local.history(1) == server.client.history(1)
    cli(server, "include", "0")
