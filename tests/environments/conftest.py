from tests.environments.projects import offline_index  # noqa: F401
