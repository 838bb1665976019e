"""This is the mathematics of scorecards: weights of evidence, optimal bins, selection and the regression."""
