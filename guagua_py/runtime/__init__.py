"""Master, workers and the wire between them. Knows no algorithm."""
