"""Every pull request ends with the right verdict for its last commit, whatever goes wrong."""

from collections import Counter
from contextlib import ExitStack

import pytest

from passblame.store import rows
from passblame.store.database import Database
from tests.service.bots import BotProcess, variables
from tests.service.storm import Storm
from tests.service.world import FILES

slow = pytest.mark.full("200 events and many restarts")


@pytest.mark.parametrize(
    ("events", "kills", "replicas"),
    [
        pytest.param(20, 2, 1, id="small"),
        pytest.param(200, 10, 1, id="sqlite", marks=slow),
        pytest.param(200, 10, 2, id="postgresql", marks=slow),
    ],
)
def test_a_storm(hub, tmp_path, request, events, kills, replicas):
    for name in ("kernels/attention", "compilers/backend"):
        hub.create_repo(name, FILES, workflow=True)
    url = request.getfixturevalue("postgres")() if replicas > 1 else f"sqlite:///{tmp_path}/a.db"
    pace = {"database_url": url, "poll_seconds": 0.8, "resync_seconds": 1.5}
    with ExitStack() as stack:
        places = [tmp_path / f"replica-{number}" for number in range(replicas)]
        bots = [
            stack.enter_context(BotProcess(variables(hub, at, **pace), at.with_suffix(".log")))
            for at in places
        ]
        hub.wait_for(lambda: all(bot.listening for bot in bots), seconds=120)
        database = Database(url)
        stack.callback(database.close)

        def errors():
            return [error for bot in bots for error in bot.errors]

        def at_rest():
            with database.read() as db:
                busy = any(task.kind != "repository" for task in rows.tasks.all(db))
            return not busy and not storm.wrongs()

        storm = Storm(hub, bots, seed=replicas)
        storm.blow(events, kills)
        for bot in bots[1:]:  # for good, so that the other must take over what it held
            bot.kill()
        storm.wait_until(lambda: errors() or at_rest(), seconds=300)
        assert errors()[:1] == []
        assert storm.wrongs() == []

    faults = {str(fault)[:4] for _, _, fault in hub.faults.injected}
    doubles = sum(count - 1 for count in Counter(run.title for run in hub.runs).values())
    print(
        storm.seen, f"{len(hub.faults.injected)} faults in {len(hub.requests)}, {doubles} doubles"
    )
    assert storm.seen["kills"] == kills and storm.seen["dropped"] and storm.seen["doubled"]
    assert storm.seen["twins"] and storm.seen["stacks"]
    if events >= 200:
        assert {"lost", "502"} <= faults and faults & {"rate", "quot"}
