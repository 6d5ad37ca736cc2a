from tests.github_standin.fixtures import checked_hub, hub  # noqa: F401
from tests.service.nights import clock, index, nights  # noqa: F401
from tests.service.world import bot, gpus, repo, start_bot  # noqa: F401
from tests.store.postgres import database_url, postgres  # noqa: F401
