"""This package holds the maths of judging a model: intervals, bands of scores, and calibration."""
