# A program of your own: boosted trees, stopped when the validation rows gain no more.
# gbdt.yaml trains the built-in trees, which are far quicker.
program: ../examples/boosted_trees.py:BoostedTrees
input:
  paths: [data/loans.csv]
  label: outcome
  positive: default
  ignore: [loan_id]
params:
  depth: 3
  rate: 0.2
iterations: 300
stop:
  patience: 10
