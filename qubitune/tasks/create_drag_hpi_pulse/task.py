"""Finds the amplitude and beta of a Gaussian π/2 pulse."""

from qubitune.tasks.gate import gate_task

TASK = gate_task("CreateDRAGHPIPulse", "drag_hpi", quarter_turns=1)
