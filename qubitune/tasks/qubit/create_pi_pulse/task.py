"""Finds the amplitude of a flat-topped π pulse."""

from qubitune.tasks.routines.gates.pulse_calibration import gate_task

TASK = gate_task("CreatePIPulse", "pi", quarter_turns=2)
