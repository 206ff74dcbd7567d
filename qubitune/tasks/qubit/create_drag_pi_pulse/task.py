"""Finds the amplitude and beta of a Gaussian π pulse."""

from qubitune.tasks.routines.gates.pulse_calibration import gate_task

TASK = gate_task("CreateDRAGPIPulse", "drag_pi", quarter_turns=2)
