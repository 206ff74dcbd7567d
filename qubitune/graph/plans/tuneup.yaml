# From stale stored values to benchmarked gates. Each stage commits by itself, so a failed echo
# does not discard a good frequency.
name: tuneup
stages:
  # Each qubit's new bias moves its mates a little, so it takes three passes to settle after a jump.
  # A bias that is still right costs one short job, and is kept exactly.
  - name: bias
    only: tunable
    max_node_visits: 6
    nodes:
      - {id: bias, task: CheckSweetSpot}
      - {id: bias_curve, task: CheckQubitFlux, recovery: true}
      - {id: bias_resonator, task: CheckResonatorFlux, recovery: true}

  - name: second_bias
    only: tunable
    max_node_visits: 4
    nodes:
      - {id: second_bias, task: CheckSweetSpot}
      - {id: second_bias_curve, task: CheckQubitFlux, recovery: true}
      - {id: second_bias_resonator, task: CheckResonatorFlux, recovery: true}

  - name: last_bias
    only: tunable
    max_node_visits: 4
    nodes:
      - {id: last_bias, task: CheckSweetSpot}
      - {id: last_bias_curve, task: CheckQubitFlux, recovery: true}
      - {id: last_bias_resonator, task: CheckResonatorFlux, recovery: true}

  - name: gates
    run_parameters: {target_r2: 0.75, restless: true}
    max_node_visits: 4
    nodes:
      - {id: rabi, task: CheckRabi, candidates: [control_amplitude]}
      - id: ramsey
        task: CheckRamsey
        candidates: [qubit_frequency]
        optional_candidates: [frequency_scatter]
        run_parameters: {frequency_only: true}
      - {id: hpi, task: CreateHPIPulse}
      - {id: drag_hpi, task: CreateDRAGHPIPulse}
      - {id: drag_pi, task: CreateDRAGPIPulse}
      - {id: chevron, task: CheckChevron, recovery: true}

  - name: relaxation
    run_parameters: {restless: true}
    max_node_visits: 4
    nodes:
      - {id: t1, task: CheckT1}
      - id: relaxation_ramsey
        task: CheckRamsey
        candidates: [qubit_frequency]
        optional_candidates: [frequency_scatter]
        run_parameters: {frequency_only: true}
        recovery: true
      - {id: relaxation_chevron, task: CheckChevron, candidates: [qubit_frequency], recovery: true}
      # Measured again if the qubit has moved since.
      - {id: relaxation_hpi, task: CreateHPIPulse, recovery: true}
      - {id: relaxation_drag_hpi, task: CreateDRAGHPIPulse, recovery: true}
      - {id: relaxation_drag_pi, task: CreateDRAGPIPulse, recovery: true}

  - name: coherence
    run_parameters: {restless: true}
    max_node_visits: 4
    nodes:
      - {id: t2_echo, task: CheckT2Echo}
      - {id: benchmark, task: RandomizedBenchmarking, candidates: [average_gate_fidelity]}
      - id: final_ramsey
        task: CheckRamsey
        candidates: [qubit_frequency, t2_star]
        optional_candidates: [frequency_scatter, parity_splitting]
      - {id: final_chevron, task: CheckChevron, candidates: [qubit_frequency], recovery: true}
      # Measured again if the qubit has moved since.
      - {id: final_hpi, task: CreateHPIPulse, recovery: true}
      - {id: final_drag_hpi, task: CreateDRAGHPIPulse, recovery: true}
      - {id: final_drag_pi, task: CreateDRAGPIPulse, recovery: true}

  # Last, since the line's phase drifts away from a classifier.
  - name: readout
    run_parameters: {restless: true}
    max_node_visits: 4
    nodes:
      - id: classification
        task: ReadoutClassification
        run_parameters: {max_fidelity_drop: 0.015, with_thermal: true}
      - {id: readout_amplitude, task: CheckOptimalReadoutAmplitude, recovery: true}
      - id: readout_ramsey
        task: CheckRamsey
        candidates: [qubit_frequency]
        optional_candidates: [frequency_scatter]
        run_parameters: {frequency_only: true}
        recovery: true
      - {id: readout_chevron, task: CheckChevron, candidates: [qubit_frequency], recovery: true}
      # Measured again if the qubit has moved since.
      - {id: readout_hpi, task: CreateHPIPulse, recovery: true}
      - {id: readout_drag_hpi, task: CreateDRAGHPIPulse, recovery: true}
      - {id: readout_drag_pi, task: CreateDRAGPIPulse, recovery: true}
      - id: readout_benchmark
        task: RandomizedBenchmarking
        candidates: [average_gate_fidelity]
        recovery: true
