"""This package computes the forward and backward passes of a dense network."""
