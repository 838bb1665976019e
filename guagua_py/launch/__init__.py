"""Starts and ends processes. Knows nothing of training."""
