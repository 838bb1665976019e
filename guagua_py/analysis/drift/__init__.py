"""`guagua drift` compares new rows with a model's training rows, and needs no labels."""
