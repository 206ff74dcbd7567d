"""Unattended, parallel calibration of superconducting qubit chips."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qubitune.api.client.client import Client
    from qubitune.api.evaluator.model_evaluator import ModelEvaluator
    from qubitune.api.figures.figure import Figure
    from qubitune.api.publish.publication import Publication
    from qubitune.api.publish.qiskit_target import load_target
    from qubitune.api.python.lab import Lab, run
    from qubitune.api.python.records import Records
    from qubitune.api.python.verdicts import Verdicts
    from qubitune.api.results.result import Result
    from qubitune.api.traces.files import read_trace
    from qubitune.api.web.report.writing import write_report
    from qubitune.graph.planner import PlanContext
    from qubitune.model.errors import BadInputError, QubituneError
    from qubitune.model.plan_state import Decision
    from qubitune.tasks.analysis import analyze

__all__ = [
    "BadInputError",
    "Client",
    "Decision",
    "Figure",
    "Lab",
    "ModelEvaluator",
    "PlanContext",
    "Publication",
    "QubituneError",
    "Records",
    "Result",
    "Verdicts",
    "analyze",
    "load_target",
    "read_trace",
    "run",
    "write_report",
]

# Imported on first use, since every actor and every command imports this package.
_HOMES = {
    "BadInputError": "model.errors",
    "Client": "api.client.client",
    "Decision": "model.plan_state",
    "Figure": "api.figures.figure",
    "Lab": "api.python.lab",
    "ModelEvaluator": "api.evaluator.model_evaluator",
    "PlanContext": "graph.planner",
    "Publication": "api.publish.publication",
    "QubituneError": "model.errors",
    "Records": "api.python.records",
    "Result": "api.results.result",
    "Verdicts": "api.python.verdicts",
    "analyze": "tasks.analysis",
    "load_target": "api.publish.qiskit_target",
    "read_trace": "api.traces.files",
    "run": "api.python.lab",
    "write_report": "api.web.report.writing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qubitune' has no attribute '{name}'")
    return getattr(importlib.import_module(f"qubitune.{_HOMES[name]}"), name)
