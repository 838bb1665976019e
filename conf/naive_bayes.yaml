# A supervised program of your own, stopped when the validation rows' AUC rises no more.
program: ../examples/naive_bayes.py:NaiveBayes
input:
  paths: [data/loans.csv]
  label: outcome
  positive: default
  ignore: [loan_id]
stop:
  metric: auc
  patience: 5
