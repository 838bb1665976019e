"""This package decides the role and the type of each column, and finds columns by name."""
