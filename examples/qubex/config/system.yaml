demo16:
  chip_id: demo16
  backend: quel3
  # No box stands behind this folder. It is for `qubitune validate` and for the tests.
  quel3: {endpoint: localhost, port: 50051}
