import itertools

import pytest

from tests.traces.samples import summary_of, write


@pytest.fixture
def summarised(tmp_path):
    """The summary of some launches."""
    numbers = itertools.count()
    return lambda *launches: summary_of(write(tmp_path / f"{next(numbers)}.json", *launches))
