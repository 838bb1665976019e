"""This package lists the input files, cuts them into splits and shards, and reads their lines."""
