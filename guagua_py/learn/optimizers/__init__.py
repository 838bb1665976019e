"""This package has the optimizers, which turn a gradient into a step."""
