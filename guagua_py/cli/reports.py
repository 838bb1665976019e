"""`evaluation_text` has moved to `cli/text/evaluation.py`. This module goes once nothing imports it."""

from guagua_py.cli.text.evaluation import evaluation_text

__all__ = ["evaluation_text"]
