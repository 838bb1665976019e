from types import SimpleNamespace

import pytest

from tests.scorecard.loans import loans, train_card
from tests.support import write_frame


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scorecard")
    frame = loans(3000)
    path = write_frame(folder / "loans.csv", frame)
    result = train_card(path, output=folder / "out")
    return SimpleNamespace(
        frame=frame, path=path, output=folder / "out", model=result.model, summary=result.summary
    )
