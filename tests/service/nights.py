"""A repository with a schedule, on a clock that the test moves."""

import time
from datetime import UTC, datetime

import pytest
import time_machine

from tests.service.gpus import KERNEL
from tests.service.world import CONFIG, CONFIG_PATH

DAY = 86_400
NIGHTLY = CONFIG + "schedules:\n- name: nightly\n  cron: 30 2 * * *\n  timezone: Europe/Berlin\n"
NO_BISECT = NIGHTLY + "  bisect: false\n"


@pytest.fixture
def clock():
    """Noon, a week before Berlin's clocks leave out 02:30."""
    with time_machine.travel(datetime(2027, 3, 21, 12, tzinfo=UTC)) as traveller:
        yield traveller


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The bot's package index, as a folder. Call it to release a Triton."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))

    def release(*versions):
        for version in versions:
            (folder / f"triton-{version}-py3-none-any.whl").touch()

    return release


class Nights:
    def __init__(self, hub, clock, start_bot, seconds=60):
        self.hub, self.clock, self.start_bot, self.seconds = hub, clock, start_bot, seconds

    def begin(self, config=NIGHTLY, files=None, **settings):
        files = {CONFIG_PATH: config, KERNEL: "ok", **(files or {})}
        self.repo = self.hub.create_repo("kernels/attention", files, workflow=True)
        # With the clock in the test's hands, nothing needs the resync.
        self.settings = {"resync_seconds": 1000 * DAY, "poll_seconds": 0.5, **settings}
        self.bot = self.start_bot(**self.settings)
        self.settle()
        return self.repo

    def night(self, kernel=None, days=1):
        """Commits `kernel`, and lets a night go by. Returns the commit."""
        if kernel is not None:
            self.repo.commit({KERNEL: kernel})
        self.clock.shift(days * DAY)
        self.bot.service.news.set()
        self.settle()
        return self.repo.head()

    def settle(self):
        """Until every look that is due within a minute has been taken."""

        def idle():
            self.hub.hooks.flush()
            time.sleep(0.05)  # asking often would take the bot's CPU
            soon = time.time() + 60
            return not any(task.fence or task.due_at <= soon for task in self.bot.rows("tasks"))

        self.hub.wait_for(idle, self.seconds)

    @property
    def issue(self):
        (only,) = self.repo.bot_issues
        return only

    @property
    def said(self):
        return [comment.body for comment in self.issue.bot_comments]


@pytest.fixture
def nights(clock, hub, gpus, start_bot, index):
    return Nights(hub, clock, start_bot)
