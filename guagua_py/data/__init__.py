"""From files to shards of typed rows. No transport, no models."""
