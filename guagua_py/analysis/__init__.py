"""This package analyses tables and models: `guagua stats` and the like."""
