"""This package explains a model by the user's columns: contributions, reasons and coefficients."""
