"""A scorecard describes itself, and is written to and read from scorecard.csv."""
