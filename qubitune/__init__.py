"""Unattended, parallel calibration of superconducting qubit chips."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qubitune.api.client import Client
    from qubitune.api.lab import Lab, run
    from qubitune.api.model_evaluator import ModelEvaluator
    from qubitune.api.record_book import Records
    from qubitune.api.verdict_book import Verdicts
    from qubitune.api.web.report import write_report
    from qubitune.graph.planner import PlanContext
    from qubitune.model.errors import BadInputError, QubituneError
    from qubitune.model.plan_state import Decision
    from qubitune.tasks.analysis import analyze

__all__ = [
    "BadInputError",
    "Client",
    "Decision",
    "Lab",
    "ModelEvaluator",
    "PlanContext",
    "QubituneError",
    "Records",
    "Verdicts",
    "analyze",
    "run",
    "write_report",
]

# Imported on first use, since every actor and every command imports this package.
_HOMES = {
    "BadInputError": "model.errors",
    "Client": "api.client",
    "Decision": "model.plan_state",
    "Lab": "api.lab",
    "ModelEvaluator": "api.model_evaluator",
    "PlanContext": "graph.planner",
    "QubituneError": "model.errors",
    "Records": "api.record_book",
    "Verdicts": "api.verdict_book",
    "analyze": "tasks.analysis",
    "run": "api.lab",
    "write_report": "api.web.report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qubitune' has no attribute '{name}'")
    return getattr(importlib.import_module(f"qubitune.{_HOMES[name]}"), name)
