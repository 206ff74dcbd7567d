"""Finds the amplitude of a flat-topped π/2 pulse.

The sequence, the model and the rule that accepts it are in `gates/pulse_calibration.py`.
"""

from qubitune.tasks.routines.gates.pulse_calibration import gate_task

TASK = gate_task("CreateHPIPulse", "hpi", quarter_turns=1)
