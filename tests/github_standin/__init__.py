"""A stateful GitHub on loopback, backed by real git repositories.

    with StandIn(folder) as hub:
        repo = hub.create_repo("kernels/attention", {"README.md": "..."})
        ...start the bot with hub.bot_environment(app=True)...
        hub.hooks.url = "http://127.0.0.1:8080/webhook"
        pull = repo.open_pull({"kernel.py": "..."})
        pull.comment("/passblame run", by="maintainer")
        hub.wait_for(lambda: pull.bot_comments)

`maintainer` can write to every repository, and any other login cannot.
"""

from tests.github_standin.faults import Faults
from tests.github_standin.git import files_of
from tests.github_standin.hub import StandIn

__all__ = ["Faults", "StandIn", "files_of"]
