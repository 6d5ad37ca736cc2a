import pytest

from passblame.environments.sandbox import landlock

needs_landlock = pytest.mark.skipif(bool(landlock.missing()), reason=str(landlock.missing()))
