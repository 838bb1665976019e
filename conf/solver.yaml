# Mini-batch gradient descent with the settings of dllib's Solver.
input:
  paths: [data/loans.csv]
  label: outcome
  positive: default
  ignore: [loan_id]
model:
  hidden: [16]
  loss: squared
  l2: 0
update:
  rule: sgd
  rate: 0.3
  decay: 0.99
  batch_fraction: 0.5
iterations: 300
