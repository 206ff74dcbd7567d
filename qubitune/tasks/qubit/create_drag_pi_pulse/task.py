"""Finds the amplitude and beta of a Gaussian π pulse.

The sequence, the model and the rule that accepts it are in `gates/pulse_calibration.py`.
"""

from qubitune.tasks.routines.gates.pulse_calibration import gate_task

TASK = gate_task("CreateDRAGPIPulse", "drag_pi", quarter_turns=2)
