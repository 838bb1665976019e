"""This package is pure maths: networks, optimizers, losses and metrics. It does no I/O."""
