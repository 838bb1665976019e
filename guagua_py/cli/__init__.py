"""This package is the `guagua` command and its terminal display."""
