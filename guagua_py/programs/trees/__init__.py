"""The programs `gbdt` and `forest` grow histogram trees, in a few rounds each."""
