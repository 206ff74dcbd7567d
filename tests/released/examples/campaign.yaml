# Two groups with two plans, under one grant. It fits chip.yaml and every built-in twin.
name: morning
groups:
  - {targets: "mux:0", plan: tuneup}
  - {targets: "mux:1", plan: frequency.yaml}

grant:
  max_actions: 200
  expires_in_seconds: 3600
  output_bounds:
    qubit_frequency: {relative_to: stored, minimum: -0.08, maximum: 0.08}
  task_quality_gates:
    CheckT1:
      r2: {minimum: 0.8}
