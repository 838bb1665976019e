"""This package draws report.html."""
