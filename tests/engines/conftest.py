from tests.github_standin.fixtures import checked_hub, hub, program  # noqa: F401
