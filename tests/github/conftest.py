from tests.github_standin.fixtures import checked_hub, hub  # noqa: F401
