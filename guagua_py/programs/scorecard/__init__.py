"""The program `scorecard` bins the columns, chooses among them, and gives each bin whole points."""
