"""`guagua stats` profiles each column of a table, by itself and against the label."""
