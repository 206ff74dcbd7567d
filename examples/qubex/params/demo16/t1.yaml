meta:
  unit: us
data:
  Q00: null
  Q01: null
  Q02: null
  Q03: null
  Q12: null
  Q13: null
  Q14: null
  Q15: null
