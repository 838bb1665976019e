"""This package is the master process: it drives a job and serves its workers."""
