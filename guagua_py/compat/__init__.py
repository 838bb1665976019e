"""This package translates Guagua's flags, keys and output files."""
