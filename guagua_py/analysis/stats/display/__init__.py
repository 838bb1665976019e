"""A profile is shown as a table of its columns, and saved as JSON and as a page."""
