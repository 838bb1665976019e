"""This package turns files into shards of typed rows. It knows no transport and no model."""
