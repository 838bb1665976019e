"""Under `select.top`, the survey chooses the most useful columns and leaves the others out."""
