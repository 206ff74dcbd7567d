# Which qubits may share a program. A qubit is surveyed once its mates have ended the first stage.
name: survey
stages:
  - name: drive
    run_parameters: {target_r2: 0.75, restless: true}
    max_node_visits: 4
    nodes:
      - {id: rabi, task: CheckRabi, candidates: [control_amplitude]}
      - id: ramsey
        task: CheckRamsey
        candidates: [qubit_frequency]
        optional_candidates: [frequency_scatter]
        run_parameters: {frequency_only: true}
      - {id: chevron, task: CheckChevron, recovery: true}

  - name: crosstalk
    run_parameters: {restless: true}
    nodes:
      - {id: crosstalk, task: CheckCrosstalk}
      - id: crosstalk_ramsey
        task: CheckRamsey
        candidates: [qubit_frequency]
        optional_candidates: [frequency_scatter]
        run_parameters: {frequency_only: true}
        recovery: true
      - {id: crosstalk_chevron, task: CheckChevron, candidates: [qubit_frequency], recovery: true}
