# From design values alone to benchmarked gates. Each stage commits by itself, so a failed echo
# does not discard a good frequency.
name: bringup
start_from: design
stages:
  # The bias is committed only once the qubit has shown that it works there, and is then exact.
  - name: flux
    only: tunable
    run_parameters: {target_r2: 0.75, restless: true}
    max_node_visits: 4
    nodes:
      - {id: configure, task: Configure}
      - {id: resonator_flux, task: CheckResonatorFlux}
      - {id: resonator, task: CheckResonatorSpectroscopy}
      - {id: spectroscopy, task: CheckQubitSpectroscopy}
      - {id: qubit_flux, task: CheckQubitFlux}
      - {id: bias, task: CheckSweetSpot, run_parameters: {recentre: true}}
      - {id: readout_amplitude, task: CheckOptimalReadoutAmplitude}
      - id: flux_ramsey
        task: CheckRamsey
        candidates: [qubit_frequency]
        optional_candidates: [frequency_scatter]
        run_parameters: {frequency_only: true}
      - {id: flux_rabi, task: CheckRabi, candidates: [control_amplitude]}
      - {id: flux_chevron, task: CheckChevron, recovery: true}

  # The mates have moved since, and moved this qubit. The second pass makes up for that, and the
  # last for the second's own small moves.
  - name: second_bias
    only: tunable
    max_node_visits: 4
    nodes:
      - {id: second_bias, task: CheckSweetSpot, run_parameters: {recentre: true}}
      - {id: second_bias_curve, task: CheckQubitFlux, recovery: true}
      - {id: second_bias_resonator, task: CheckResonatorFlux, recovery: true}
      - {id: second_bias_readout, task: CheckOptimalReadoutAmplitude, recovery: true}

  - name: last_bias
    only: tunable
    max_node_visits: 4
    nodes:
      - {id: last_bias, task: CheckSweetSpot}
      - {id: last_bias_curve, task: CheckQubitFlux, recovery: true}
      - {id: last_bias_resonator, task: CheckResonatorFlux, recovery: true}
      - {id: last_bias_readout, task: CheckOptimalReadoutAmplitude, recovery: true}

  - name: tunable_gates
    only: tunable
    run_parameters: {target_r2: 0.75, restless: true}
    max_node_visits: 4
    nodes:
      - id: ramsey
        task: CheckRamsey
        candidates: [qubit_frequency]
        optional_candidates: [frequency_scatter]
        run_parameters: {frequency_only: true}
      - {id: rabi, task: CheckRabi, candidates: [control_amplitude]}
      - {id: hpi, task: CreateHPIPulse}
      - {id: pi, task: CreatePIPulse}
      - {id: drag_hpi, task: CreateDRAGHPIPulse}
      - {id: drag_pi, task: CreateDRAGPIPulse}
      - {id: chevron, task: CheckChevron, recovery: true}

  - name: gates
    only: fixed
    run_parameters: {target_r2: 0.75, restless: true}
    max_node_visits: 4
    nodes:
      - {id: configure, task: Configure}
      - {id: resonator, task: CheckResonatorSpectroscopy}
      - {id: spectroscopy, task: CheckQubitSpectroscopy}
      # The best readout comes first, since it saves shots in all that follows.
      - {id: readout_amplitude, task: CheckOptimalReadoutAmplitude}
      - id: ramsey
        task: CheckRamsey
        candidates: [qubit_frequency]
        optional_candidates: [frequency_scatter]
        run_parameters: {frequency_only: true}
      - {id: rabi, task: CheckRabi, candidates: [control_amplitude]}
      - {id: hpi, task: CreateHPIPulse}
      - {id: pi, task: CreatePIPulse}
      - {id: drag_hpi, task: CreateDRAGHPIPulse}
      - {id: drag_pi, task: CreateDRAGPIPulse}
      - {id: chevron, task: CheckChevron, recovery: true}

  - name: relaxation
    run_parameters: {restless: true}
    max_node_visits: 4
    nodes:
      - {id: t1, task: CheckT1}
      - {id: configure_ef, task: ConfigureEF}
      - {id: anharmonicity, task: CheckEFSpectroscopy}
      - id: relaxation_ramsey
        task: CheckRamsey
        candidates: [qubit_frequency]
        optional_candidates: [frequency_scatter]
        run_parameters: {frequency_only: true}
        recovery: true
      - {id: relaxation_chevron, task: CheckChevron, candidates: [qubit_frequency], recovery: true}
      # Measured again if the qubit has moved since.
      - {id: relaxation_hpi, task: CreateHPIPulse, recovery: true}
      - {id: relaxation_pi, task: CreatePIPulse, recovery: true}
      - {id: relaxation_drag_hpi, task: CreateDRAGHPIPulse, recovery: true}
      - {id: relaxation_drag_pi, task: CreateDRAGPIPulse, recovery: true}

  - name: coherence
    run_parameters: {restless: true}
    max_node_visits: 4
    nodes:
      - {id: t2_echo, task: CheckT2Echo}
      - {id: benchmark, task: RandomizedBenchmarking, candidates: [average_gate_fidelity]}
      - {id: x90_benchmark, task: X90InterleavedRandomizedBenchmarking, candidates: [x90_gate_fidelity]}
      - id: final_ramsey
        task: CheckRamsey
        candidates: [qubit_frequency, t2_star]
        optional_candidates: [frequency_scatter, parity_splitting]
      - {id: final_chevron, task: CheckChevron, candidates: [qubit_frequency], recovery: true}
      # Measured again if the qubit has moved since.
      - {id: final_hpi, task: CreateHPIPulse, recovery: true}
      - {id: final_pi, task: CreatePIPulse, recovery: true}
      - {id: final_drag_hpi, task: CreateDRAGHPIPulse, recovery: true}
      - {id: final_drag_pi, task: CreateDRAGPIPulse, recovery: true}

  - name: flux_line
    only: tunable
    nodes:
      - {id: flux_crosstalk, task: CheckFluxCrosstalk}
      - {id: step_response, task: CheckFluxStepResponse}

  # Last, since the line's phase drifts away from a classifier.
  - name: readout
    run_parameters: {restless: true}
    max_node_visits: 4
    nodes:
      - {id: classification, task: ReadoutClassification, run_parameters: {with_thermal: true}}
      - id: readout_ramsey
        task: CheckRamsey
        candidates: [qubit_frequency]
        optional_candidates: [frequency_scatter]
        run_parameters: {frequency_only: true}
        recovery: true
      - {id: readout_chevron, task: CheckChevron, candidates: [qubit_frequency], recovery: true}
      # Measured again if the qubit has moved since.
      - {id: readout_hpi, task: CreateHPIPulse, recovery: true}
      - {id: readout_pi, task: CreatePIPulse, recovery: true}
      - {id: readout_drag_hpi, task: CreateDRAGHPIPulse, recovery: true}
      - {id: readout_drag_pi, task: CreateDRAGPIPulse, recovery: true}
      - id: readout_benchmark
        task: RandomizedBenchmarking
        candidates: [average_gate_fidelity]
        recovery: true
      - id: readout_x90_benchmark
        task: X90InterleavedRandomizedBenchmarking
        candidates: [x90_gate_fidelity]
        recovery: true
