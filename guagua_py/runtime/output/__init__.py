"""This package manages a job's output folder, with its checkpoints, status and logs."""
