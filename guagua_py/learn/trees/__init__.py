"""This package has the mathematics of histogram trees. It knows no rounds and no files."""
