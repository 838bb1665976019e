"""This package starts and ends the processes of a job. It knows nothing of training."""
