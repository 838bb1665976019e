"""This package has the master, the workers and the protocol between them. It knows no algorithm."""
