"""This package builds one typed job from YAML, properties, `-D`, flags and keyword arguments."""
