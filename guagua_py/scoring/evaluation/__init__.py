"""This package compares and calibrates saved models, and holds the Python calls for that."""
