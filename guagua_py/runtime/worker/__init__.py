"""This package is the worker process: it loads shards and computes on them."""
