"""A model's reference holds the distributions of its training rows, against which drift is measured."""
