# Uses the task in examples/tasks:  qubitune run examples/linearity.yaml --chip twin-16 --tasks examples/tasks
nodes:
  - {id: ramsey, task: CheckRamsey, candidates: [qubit_frequency]}
  - {id: linearity, task: CheckDriveLinearity}
