"""The built-in algorithms, written on the public contract alone."""
