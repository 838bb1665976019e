import pytest


@pytest.fixture(scope="session")
def torch():
    """Import PyTorch only in the process that runs its tests, as that takes seconds."""
    import torch

    return torch
