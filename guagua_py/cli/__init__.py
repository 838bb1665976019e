"""The `guagua` command and its terminal display. No logic."""
