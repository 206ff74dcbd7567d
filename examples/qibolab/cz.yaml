# A coupling starts only once its qubits have been measured, so each gets one short task. Then comes
# the stage of `couplings` that makes the gate. Its other stages are too long to emulate.
name: cz
stages:
  - name: qubits
    nodes:
      - id: rabi
        task: CheckRabi
        candidates: [control_amplitude]
        run_parameters: {time_range: [0, 154], points: 8, shots: 20000}
  - name: cz
    max_node_visits: 5
    run_parameters: {shots: 4000}  # They cost the emulator nothing, and save rounds.
    nodes:
      - {id: chevron, task: CheckCZChevron}
      - {id: create, task: CreateCZ}
      - {id: check, task: CheckCZ}
