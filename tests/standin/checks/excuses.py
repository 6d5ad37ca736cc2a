import pytest

from passblame_runner import standin


def excuse_for(test):
    standin.begin_test()
    with pytest.raises((Exception, pytest.fail.Exception)) as caught:
        test()
    return standin.excuse(caught.value)
