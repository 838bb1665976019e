"""This package holds a shard's parsed rows, and the schema that encodes them for a model."""
