# From tuned-up qubits to benchmarked two-qubit gates. Each stage commits by itself, and a gate is
# committed only once CheckZX90 or CheckCZ has passed it.
name: couplings
stages:
  - name: static_zz
    nodes:
      - {id: static_zz, task: CheckStaticZZ}

  - name: zx90
    only: fixed
    max_node_visits: 7
    nodes:
      - {id: cross_resonance, task: CheckCrossResonance}
      - {id: create_zx90, task: CreateZX90}
      - {id: check_zx90, task: CheckZX90}

  - name: cz
    only: tunable
    max_node_visits: 5
    nodes:
      - {id: cz_chevron, task: CheckCZChevron}
      - {id: create_cz, task: CreateCZ}
      - {id: check_cz, task: CheckCZ}

  - name: fidelity
    only: fixed
    nodes:
      - {id: bell_state, task: CheckBellState}
      - {id: zx90_benchmark, task: ZX90InterleavedRandomizedBenchmarking}

  - name: cz_fidelity
    only: tunable
    nodes:
      - {id: cz_bell_state, task: CheckCZBellState}
      - {id: cz_benchmark, task: CZInterleavedRandomizedBenchmarking}
