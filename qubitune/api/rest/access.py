"""Which roles may call each route. A route that is not listed is refused to everyone.

This is only the first check. The engine checks each caller again, binding an agent to its session.
"""

from qubitune.model.grant import Role

OPERATORS = frozenset({Role.OPERATOR})
ACTORS = frozenset({Role.OPERATOR, Role.AGENT})
STAFF = frozenset({Role.OPERATOR, Role.VIEWER})
EVERYONE = frozenset(Role)

OPEN_PATHS = frozenset({"/", "/health"})

_SESSION = "/agent-sessions/{session_id}"
_ACTION = _SESSION + "/actions/{action_id}"
_CAMPAIGN = "/campaigns/{campaign_id}"
_CHIP = "/chips/{chip_id}"

ACCESS: dict[str, frozenset[Role]] = {
    "GET /openapi.json": EVERYONE,
    "GET /whoami": EVERYONE,
    "GET /audit": STAFF,
    "GET /tokens": OPERATORS,
    "POST /tokens": OPERATORS,
    "DELETE /tokens/{name}": OPERATORS,
    "GET /questions": EVERYONE,
    "POST /questions/{question_id}/answer": OPERATORS,
    "POST /questions/{question_id}/dismiss": OPERATORS,
    "GET /confirmations": STAFF,
    "GET /console/masthead": STAFF,
    "GET /console/overview": STAFF,
    "GET /console/timeline": STAFF,
    "GET /console/changes": STAFF,
    "GET /console/inbox": STAFF,
    "GET /console/selection": STAFF,
    "GET /console/selection/toggled": STAFF,
    "GET /console/qubits/{qid}": STAFF,
    "GET /chips": EVERYONE,
    f"GET {_CHIP}": EVERYONE,
    f"GET {_CHIP}/groups": EVERYONE,
    f"GET {_CHIP}/qubits": EVERYONE,
    f"GET {_CHIP}/qubits/{{qid}}": EVERYONE,
    f"GET {_CHIP}/qubits/{{qid}}/history": EVERYONE,
    f"POST {_CHIP}/qubits/{{qid}}/values": OPERATORS,
    f"POST {_CHIP}/qubits/{{qid}}/measure": OPERATORS,
    f"POST {_CHIP}/hold": OPERATORS,
    f"POST {_CHIP}/release": OPERATORS,
    f"POST {_CHIP}/exclude": OPERATORS,
    f"POST {_CHIP}/include": OPERATORS,
    f"POST {_CHIP}/clear-quarantine": OPERATORS,
    f"POST {_CHIP}/dismiss": OPERATORS,
    f"POST {_CHIP}/cooldown": OPERATORS,
    "GET /tasks": EVERYONE,
    "GET /tasks/{name}": EVERYONE,
    "GET /tasks/{name}/knowledge": EVERYONE,
    "GET /agent-sessions": EVERYONE,
    "POST /agent-sessions": OPERATORS,
    f"GET {_SESSION}": EVERYONE,
    f"GET {_SESSION}/audit": EVERYONE,
    f"POST {_SESSION}/cancel": OPERATORS,
    f"POST {_SESSION}/candidate-gate": EVERYONE,
    f"GET {_SESSION}/actions": EVERYONE,
    f"POST {_SESSION}/actions": ACTORS,
    f"GET {_ACTION}": EVERYONE,
    f"POST {_ACTION}/confirm": OPERATORS,
    f"POST {_ACTION}/execute": ACTORS,
    f"POST {_ACTION}/veto": OPERATORS,
    f"GET {_ACTION}/candidates": EVERYONE,
    f"POST {_ACTION}/candidates/{{parameter_name}}/commit": ACTORS,
    f"GET {_SESSION}/commits": EVERYONE,
    f"GET {_SESSION}/commits/{{commit_id}}": EVERYONE,
    f"POST {_SESSION}/commits/{{commit_id}}/apply": ACTORS,
    f"POST {_SESSION}/candidate-set-commits": ACTORS,
    f"GET {_SESSION}/candidate-set-commits/{{commit_id}}": EVERYONE,
    f"POST {_SESSION}/campaign-commits": ACTORS,
    f"GET {_SESSION}/campaign-commits/{{commit_id}}": EVERYONE,
    "GET /executions/{execution_id}": EVERYONE,
    "GET /task-results/{task_id}": EVERYONE,
    "GET /task-results/{task_id}/traces": EVERYONE,
    "GET /task-results/{task_id}/figure": EVERYONE,
    "GET /task-results/{task_id}/readings": EVERYONE,
    "POST /evaluations/runs": ACTORS,
    "GET /evaluations/runs/{run_id}": EVERYONE,
    "POST /evaluations/runs/{run_id}/cancel": ACTORS,
    "POST /evaluations/{evaluation_id}/verdicts": OPERATORS,
    "GET /evaluations/{evaluation_id}/review": EVERYONE,
    "POST /task-results/{task_id}/verdicts": OPERATORS,
    "GET /task-results/{task_id}/review": EVERYONE,
    "GET /verdicts": STAFF,
    "GET /agreement": STAFF,
    "GET /campaigns": EVERYONE,
    "POST /campaigns": ACTORS,
    "POST /campaigns/validate": EVERYONE,
    f"GET {_CAMPAIGN}": EVERYONE,
    f"GET {_CAMPAIGN}/report": EVERYONE,
    f"GET {_CAMPAIGN}/events": EVERYONE,
    f"GET {_CAMPAIGN}/plans/{{qid}}": EVERYONE,
    f"POST {_CAMPAIGN}/pause": ACTORS,
    f"POST {_CAMPAIGN}/resume": OPERATORS,
    f"POST {_CAMPAIGN}/cancel": ACTORS,
    f"GET {_CAMPAIGN}/runner/brief/{{qid}}": ACTORS,
    f"POST {_CAMPAIGN}/runner/step": ACTORS,
    f"POST {_CAMPAIGN}/runner/commit": ACTORS,
    f"POST {_CAMPAIGN}/runner/advance": ACTORS,
    "GET /calibration-pipelines/catalog": EVERYONE,
    "POST /calibration-pipelines/validate": EVERYONE,
    "POST /calibration-pipelines/execute": ACTORS,
}
