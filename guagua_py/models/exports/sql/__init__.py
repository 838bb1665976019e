"""A model is exported as one SQL `SELECT` over a table of raw rows."""
