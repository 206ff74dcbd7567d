"""A model as the evaluator: what it is shown, what it may do, and what it may not."""

import asyncio
import base64
import hashlib
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from typer.testing import CliRunner

from qubitune import BadInputError, Lab, ModelEvaluator, Verdicts
from qubitune.api.cli.main import app
from qubitune.api.evaluator.model_evaluator import drawn
from qubitune.api.evaluator.model_question import prompt_of, read_answer
from qubitune.tasks.task import Trace
from tests.api.rest.harness import TUNE, until
from tests.engine.evaluation.stand_in import StandIn, answer
from tests.support.rig import OPERATOR, TASK_FOLDER, Rig, catalog_of, scripted_chip
from tests.support.scripted import failure, success

KEY = "a-key-for-the-stand-in"
TRACES = (Trace("Signal", "delay (ns)", np.arange(5.0), np.ones(5), np.ones(5)),)
GOOD = replace(success(qubit_frequency=5.0123), traces=TRACES)
BAD = failure("BROKEN", traces=TRACES)
KNOWLEDGE = catalog_of((str(TASK_FOLDER),)).infos["Tune"].knowledge


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setenv("QUBITUNE_MODEL_KEY", KEY)
    stand_in = StandIn()
    with patch("qubitune.api.evaluator.model_evaluator.drawn", lambda *_: b"drawing takes long"):
        yield stand_in
    stand_in.stop()


@pytest.fixture
def judged(make_rig, endpoint):
    return lambda **how: make_rig(evaluator=ModelEvaluator(endpoint.url, "seer", **how))


def evaluations(rig, shadow=False):
    runs = rig.state.evaluation_runs.values()
    return [each for run in runs if run.shadow == shadow for each in run.evaluations]


def test_it_sees_only_the_traces_and_the_page_and_all_is_recorded_but_the_key(
    judged, endpoint, script
):
    rig = judged()
    script.then(GOOD, replace(BAD, reason="it is at 5.0123"))
    endpoint.replies = [answer("SUCCESS", reason=f"you sent {KEY}")]
    with patch("qubitune.api.evaluator.model_evaluator.drawn", drawn):
        assert rig.run_one(TUNE).committed == {"qubit_frequency": 5.0123}
        (evaluation,), record = evaluations(rig), str(rig.events)
        assert rig.run_one(TUNE).committed == {}, "its SUCCESS accepts nothing"
    (path, headers, body), (_, _, of_the_failure) = endpoint.requests
    assert body == of_the_failure, "neither status, reason nor value shows in words or picture"
    assert (path, headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    image, prompt = body["messages"][0]["content"]
    png, exchange = base64.b64decode(image["image_url"]["url"].split(",")[1]), evaluation.exchange
    assert png.startswith(b"\x89PNG") and exchange.figure_sha256 == hashlib.sha256(png).hexdigest()
    assert exchange.prompt_sha256 == hashlib.sha256(prompt["text"].encode()).hexdigest()
    assert (exchange.model, exchange.knowledge_sha256) == ("seer", KNOWLEDGE.sha256)
    assert "you sent" in record and KEY not in record
    assert KEY.encode() not in pickle.dumps(ModelEvaluator(endpoint.url, "seer"))


def test_the_prompt_has_the_criteria_and_not_the_recovery():
    prompt = prompt_of(catalog_of(()).infos["CheckRabi"].knowledge)
    assert "A good result" in prompt and "- NO_SIGNAL: " in prompt
    assert "CheckChevron" not in prompt


def test_it_steers_through_next_actions_and_vetoes(judged, endpoint, script):
    rig = judged()
    script.then(GOOD, replace(GOOD, values=success(qubit_frequency=5.02).values))
    endpoint.replies = [answer("OFF_CENTRE", suggested_range=[5.0, 5.04])]
    assert rig.run_one(TUNE).committed == {"qubit_frequency": 5.02}
    first, second = rig.state.actions.values()
    assert first.veto == "model:seer: OFF_CENTRE: seen"
    assert second.proposal.parameter_overrides == {"qubit_frequency": pytest.approx(5.02)}


@pytest.mark.parametrize("late", [False, True])
def test_a_malformed_or_late_answer_escalates(judged, endpoint, script, late):
    rig = judged(timeout_s=0.05 if late else 30)
    script.then(GOOD)
    endpoint.replies = ["It looks like a SUCCESS."]
    if late:
        endpoint.gate.clear()
    qubit = rig.run_one(TUNE)
    assert (qubit.transition, qubit.committed) == ("human_escalation", {})
    assert ("timed out" if late else "malformed") in qubit.reason
    assert evaluations(rig)[0].exchange.answer == (None if late else "It looks like a SUCCESS.")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"status": "SUCCESS"}',
        answer("INSTRUMENT_ERROR"),
        answer("SUCCESS", qubit_frequency=5.1),
        answer("NARROW", suggested_range=[2, 1]),
        answer("NARROW", suggested_range=[0, float("inf")]),
        answer("SUCCESS") + answer("LOST"),
    ],
)
def test_an_answer_is_never_guessed_at(text):
    with pytest.raises(ValueError):
        read_answer(text, KNOWLEDGE)


def test_a_fenced_answer_is_read():
    assert read_answer(f"```json\n{answer('LOST')}\n```\n", KNOWLEDGE).status == "LOST"


def test_no_redirect_or_proxy_is_followed_and_no_error_holds_the_key(endpoint, monkeypatch):
    other = StandIn()
    for name in ("HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, other.url)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    failures = {
        "HTTP 307": (307, {"Location": f"{other.url}/chat/completions"}, ""),
        "check QUBITUNE_MODEL_KEY": (401, {}, f"{KEY} is wrong"),
        "[key] broke it": (500, {}, f"{KEY} broke it"),
        "not a chat completion": (200, {}, '{"choices": [{"message": {"content": null}}]}'),
        "over 1 MB": (200, {}, " " * 1_100_000),
    }
    for why, reply in failures.items():
        endpoint.replies = [reply]
        judgement = asyncio.run(ModelEvaluator(endpoint.url, "seer").judge([], KNOWLEDGE))
        assert why in judgement.error and KEY not in judgement.error
    other.stop()
    assert other.requests == []


@pytest.mark.parametrize(
    "url", ["", "localhost:8000", "http://me:pw@127.0.0.1", "http://[::1]?k=1"]
)
def test_a_bad_address_is_refused_at_once(url):
    with pytest.raises(BadInputError, match="--model-url"):
        ModelEvaluator(url, "seer")


def test_a_commit_waits_for_the_model_even_if_nobody_asked_it(judged, endpoint, script):
    rig = judged()
    rig.open()
    script.then(GOOD)
    action = rig.measure()
    endpoint.gate.clear()
    endpoint.replies = [answer("BROKEN")]
    with ThreadPoolExecutor() as pool:
        commit = pool.submit(rig.commit, action)
        assert endpoint.asked.wait(30)
        assert rig.measure(qid="1").result, "the session goes on meanwhile"
        assert not commit.done()
        endpoint.gate.set()
        commit.exception()
    assert "vetoed by model:seer" in rig.commit(action).reason
    assert rig.stored().cause == "import"


def test_cancelling_an_evaluation_is_no_way_around_it(judged, endpoint, script):
    rig = judged()
    session = rig.open()
    script.then(GOOD)
    action = rig.measure()
    endpoint.replies = ["no", "no"]
    run = session.evaluations.start([action.execution.task_id], rig.agent)
    session.evaluations.cancel(run.run_id, rig.agent)
    assert "was not judged by model:seer" in rig.commit(action).reason
    by_hand = session.actions.commit(rig.commit_request(action), OPERATOR)
    assert by_hand.status == "committed"


def test_a_campaign_cancelled_while_the_model_thinks_commits_nothing(judged, endpoint, script):
    rig = judged()
    script.then(GOOD)
    endpoint.gate.clear()
    rig.submit({"nodes": [TUNE], "planner": "fixed"})
    assert endpoint.asked.wait(30)
    rig.session.campaigns.cancel(rig.campaign_id, OPERATOR)
    endpoint.gate.set()
    assert rig.finish().qubits["0"].committed == {}


def test_a_shadow_holds_nothing_up_and_is_heard_out_after_a_restart(judged, endpoint, script):
    rig = judged(shadow=True)
    script.then(GOOD)
    endpoint.gate.clear()
    endpoint.replies = [answer("BROKEN")] * 2
    assert rig.run_one(TUNE).committed == {"qubit_frequency": 5.0123}
    rig.restart()
    assert rig.session.evaluations.pending() == 1
    endpoint.gate.set()
    until(lambda: evaluations(rig, shadow=True)[0].assessment)
    assert [action.veto for action in rig.state.actions.values()] == [None]
    book = Verdicts(state=rig.lab.storage.directory)
    book.agree(evaluations(rig, shadow=True)[0].evaluation_id)
    report = book.report()
    assert [(each.judge, each.reference, each.agreement) for each in report.agreements] == [
        ("statistical", "people", 0),
        ("model:seer", "people", 1),
        ("model:seer", "statistical", 0),
    ]
    assert len(report.rejected_commits) == 1


def test_a_result_with_no_figure_is_left_to_the_gates_and_out_of_the_comparison(judged, endpoint):
    rig = judged()
    assert rig.run_one(TUNE).committed and not endpoint.requests
    assert Verdicts(state=rig.lab.storage.directory).report().agreements == ()


def test_a_steered_campaign_is_not_resumed_without_its_model(tmp_path, endpoint, script):
    rig = Rig(tmp_path, evaluator=ModelEvaluator(endpoint.url, "seer"))
    rig.run_one(TUNE)
    rig.stop()
    with Lab(rig._chip, state=tmp_path, use_ray=False) as lab, pytest.raises(BadInputError) as info:
        lab.resume()
    assert "model:seer steers" in str(info.value)


def test_the_run_command_waits_for_its_shadow(tmp_path, endpoint):
    (plan := tmp_path / "plan.yaml").write_text("nodes: [{id: rabi, task: CheckRabi}]")
    state, runner = ["--state", str(tmp_path / "state")], CliRunner()
    run = ["run", str(plan), "--chip=twin-16", "--targets=0", "--no-ray", *state, "--model=seer"]
    endpoint.gate.clear()
    endpoint.replies = [answer("NO_SIGNAL")]

    def announce(text):
        if "in shadow" in text:
            endpoint.gate.set()

    with patch("signal.signal"), patch("qubitune.api.terminal.progress.announce", announce):
        assert "needs both" in runner.invoke(app, run).output
        result = runner.invoke(app, [*run, "--model-url", endpoint.url, "--shadow"])
    assert result.exit_code == 0, result.output
    (pair,) = json.loads(runner.invoke(app, ["agreement", "--json", *state]).stdout)["agreements"]
    assert pair["confusion"]["SUCCESS"] == {"SUCCESS": 0, "NO_SIGNAL": 1}


def test_a_temperature_that_the_model_refuses_is_left_out_from_then_on(judged, endpoint, script):
    rig = judged()
    script.then(GOOD, GOOD)
    endpoint.replies = [(400, {}, "Unsupported value: 'temperature' does not support 0")]
    assert rig.run_one(TUNE).committed and rig.run_one(TUNE).committed
    assert [body.get("temperature", "") for _, _, body in endpoint.requests] == [0, "", ""]


@pytest.mark.parametrize(("given", "sent"), [("none", {}), ("0.5", {"temperature": 0.5})])
def test_the_command_sets_the_temperature_or_leaves_it_out(endpoint, script, tmp_path, given, sent):
    (tmp_path / "chip.json").write_text(json.dumps(scripted_chip(1)))
    (tmp_path / "plan.json").write_text(json.dumps([TUNE]))
    script.then(GOOD)
    command = (
        f"run {tmp_path}/plan.json --chip {tmp_path}/chip.json --state {tmp_path}/state -y "
        f"--no-ray --tasks {TASK_FOLDER} --model seer --model-url {endpoint.url}"
    )
    result = CliRunner().invoke(app, [*command.split(), "--model-temperature", given])
    assert result.exit_code == 0, result.output
    ((_, _, body),) = endpoint.requests
    assert {name: body[name] for name in body.keys() & {"temperature"}} == sent
