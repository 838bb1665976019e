"""This package defines what a master and its workers send each other, and who may connect."""
