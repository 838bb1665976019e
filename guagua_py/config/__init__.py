"""One typed job, filled from YAML, properties, `-D`, flags and keyword arguments."""
