from tests.github_standin.fixtures import hub  # noqa: F401
from tests.service.world import start_bot  # noqa: F401
from tests.store.postgres import database_url, postgres  # noqa: F401
