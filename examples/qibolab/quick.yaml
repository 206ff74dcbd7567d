# A frequency, a pi pulse and T1. The emulator is slow for each point, but its shots are free.
name: quick
run_parameters: {shots: 20000}
nodes:
  - id: rabi
    task: CheckRabi
    candidates: [control_amplitude]
    run_parameters: {time_range: [0, 154], points: 8}
  - id: ramsey
    task: CheckRamsey
    candidates: [qubit_frequency]
    parameter_overrides: {t2_star: 0.3}  # Keeps the delays short.
    run_parameters: {frequency_only: true}
  - id: pi
    task: CreateDRAGPIPulse
    parameter_overrides: {t2_star: 0.3}
    run_parameters: {repetitions: 16}
  - {id: t1, task: CheckT1, run_parameters: {time_range: [0, 980], points: 8}}
