"""Each command that analyses a table or a model has a module here."""
