# Which loans default? Two labels, on made-up rows.
input:
  paths: [data/loans.csv]
  label: outcome
  positive: default
  ignore: [loan_id]
model:
  hidden: [16]
iterations: 100
