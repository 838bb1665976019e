"""This package has one reader for each file format."""
