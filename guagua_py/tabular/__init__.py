"""This package has the base classes of programs that train on tables."""
