"""This package has the saved models, their exports and the report."""
