"""This package is the program `nn`, which trains a dense network."""
