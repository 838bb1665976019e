"""This package turns states, results and models into bytes and back, without pickle."""
