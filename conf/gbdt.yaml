# Which loans default? Boosted trees, which stop when the validation rows gain no more. The rows are made up.
program: gbdt
input:
  paths: [data/loans.csv]
  label: outcome
  positive: default
  ignore: [loan_id]
