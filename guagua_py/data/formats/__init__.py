"""This package has one `Format` class for each file format. `registry.py` says how to add one."""
