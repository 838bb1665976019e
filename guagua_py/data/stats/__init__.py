"""This package computes statistics of columns, in forms that merge across shards."""
