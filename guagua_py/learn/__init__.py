"""Pure maths: networks, kernels, update rules and metrics. No I/O."""
