from tests.store.postgres import database_url, postgres  # noqa: F401
