"""This package has the built-in programs, which use the public contract alone."""
