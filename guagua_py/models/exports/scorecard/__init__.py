"""A scorecard is exported with its whole points, from which each runtime derives the score."""
