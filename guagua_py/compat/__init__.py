"""Guagua's flags, keys and output files, translated at the edge. See docs/guagua.md."""
