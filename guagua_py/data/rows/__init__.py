"""This package filters the rows that a format has read, and converts them to typed batches."""
