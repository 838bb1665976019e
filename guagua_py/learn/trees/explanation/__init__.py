"""This package says why trees predict what they do."""
