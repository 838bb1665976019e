"""This package writes models in the formats of other runtimes."""
