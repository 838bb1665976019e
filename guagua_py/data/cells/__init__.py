"""This package decides what the text of one cell means: a number, a date, a word or a missing value."""
