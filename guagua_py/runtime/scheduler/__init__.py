"""This package decides which worker holds and computes each shard. It has no I/O and no clock."""
