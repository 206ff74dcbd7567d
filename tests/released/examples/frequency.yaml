# A short daily plan: the frequency, the drive amplitude and the π/2 pulse.
name: frequency
nodes:
  - {id: rabi, task: CheckRabi, candidates: [control_amplitude]}
  - {id: ramsey, task: CheckRamsey, candidates: [qubit_frequency, t2_star]}
  - {id: hpi, task: CreateHPIPulse}
  - {id: chevron, task: CheckChevron, recovery: true}
