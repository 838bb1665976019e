"""A search trains many models in one job: folds, trials, ensembles and `program=auto`."""
