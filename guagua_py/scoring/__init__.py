"""This package scores and evaluates files with a saved model."""
