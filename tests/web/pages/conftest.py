import pytest

from tests.github_standin.fixtures import checked_hub, hub  # noqa: F401
from tests.service.nights import clock, index, nights  # noqa: F401
from tests.service.world import gpus, start_bot  # noqa: F401
from tests.store.postgres import postgres  # noqa: F401
from tests.web.pages.site import Project, Site
from tests.web.pages.stories import HOSTILE


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        yield site


@pytest.fixture(scope="module")
def public(site):
    return Project(site, "kernels/attention")


@pytest.fixture(scope="module")
def private(site):
    """Its every name is hostile."""
    return Project(site, "kernels/secret", private=True, word=HOSTILE, nights=8)
