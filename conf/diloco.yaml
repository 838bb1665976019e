# Few rounds: each replica fits mini-batches of its own rows, and the master takes an outer step.
input:
  paths: [data/loans.csv]
  label: outcome
  positive: default
  ignore: [loan_id]
update:
  strategy: diloco
local:
  batch_size: 32
iterations: 60
