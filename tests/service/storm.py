"""People open and push to pull requests while everything between them and the bot goes wrong.

The seed fixes what people do and what happens to their webhooks. Which request meets which fault
depends on timing too.
"""

import random
import re
import threading
import time
from collections import Counter

from passblame.report import MARKER
from tests.github_standin import Faults
from tests.results.samples import PASS
from tests.service.gpus import KERNEL, Gpus

CONCLUSIONS = {
    "ok": "success",
    "flaky": "success",
    "miscompile": "failure",
    "fails": "failure",
    "broken": "action_required",
}
KERNELS = ["ok"] * 4 + ["miscompile"] * 4 + ["flaky", "fails", "broken"]


class Storm:
    def __init__(self, hub, bots, seed):
        self.hub, self.bots, self.gpus = hub, bots, Gpus(hub)
        self.people, self.network = random.Random(seed), random.Random(seed + 1)
        self.kernels = {}  # of each pull request's commits, in order
        self.groups = {}  # each merge group that is still queued, and its kernel
        self.helps = Counter()
        self.seen = Counter()  # what has gone wrong
        self._late, self._asked_about = [], []
        self._victims, self._killing = [], threading.Lock()
        hub.hooks.hold = True
        hub.faults = Faults(seed, errors=0.03, rate_limits=0.003, lost_replies=0.04)
        hub.before_reply = self._after_request

    def blow(self, events, kills):
        moments = set(self.people.sample(range(events // 10, events), kills))
        for number in range(events):
            self.hub.listing_delay = self.people.choice([0, 0.2, 3])
            if number % 20 == 10:  # with a late listing, this doubles the dispatch
                self.hub.faults.next("POST", "/dispatches$", "lost")
            self.hub.dispatch_answer = self.people.choice([200, 204])
            self._pull_request_event(number)
            if number % 10 == 3:
                self._share_a_commit()
            if number % 15 == 6:
                self._stack_groups(number)
            if number in moments:
                self._kill(self.people.choice(self.bots), mid_write=self.people.random() < 0.7)
            self._tick()
            time.sleep(0.05)
        for pull in self.kernels:
            if pull.draft and len(self._sharing(pull)) == 1:
                pull.set_draft(False)
            if pull.fork and pull.open:
                pull.comment(f"/passblame approve {pull.head_sha}")

    def wait_until(self, condition, seconds):
        """The faults go on meanwhile."""
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            self._tick()
            time.sleep(0.1)

    def wrongs(self):
        with self.hub.lock:
            found = [w for pull in self.kernels for w in self._wrongs_of(pull)]
            found += [
                f"{group.ref} holds {kernel}, and its check says {group.shown}"
                for group, kernel in self.groups.items()
                if group.shown != CONCLUSIONS[kernel]
            ]
            found += [f"{run} was left running" for run in self.hub.runs if not run.conclusion]
            counted = Counter(run.title for run in self.hub.runs if run.conclusion == "success")
            checks = [check for repo in self.hub.repos.values() for check in repo.checks.values()]
            made = Counter(check.external_id for check in checks)
            found += [f"{name} was doubled" for name, n in (counted + made).items() if n > 1]
            found += [f"check {check.id} hangs" for check in checks if not check.conclusion]
        return found

    def _wrongs_of(self, pull):
        name, kernels = f"{pull.repo.name}#{pull.number}", self.kernels[pull]
        bodies = [comment.body for comment in pull.bot_comments]
        verdicts = [body for body in bodies if body.startswith(MARKER)]
        nonces = [re.search(r"passblame post (\w+)", body)[1] for body in bodies]
        if len(verdicts) > 1 or len(set(nonces)) < len(nonces):
            yield f"{name} has a doubled comment"
        bad = sum(CONCLUSIONS[kernel] != "success" for kernel in kernels)
        if len(verdicts) + sum("Superseded" in body for body in bodies) > bad:
            yield f"{name} has more verdicts than bad commits"
        if (replies := sum("What it does" in body for body in bodies)) != self.helps[pull]:
            yield f"{name} has {replies} replies to {self.helps[pull]} commands"
        if not pull.open:
            return
        right = CONCLUSIONS[kernels[-1]]
        # Without one to `main`, any verdict will do: a draft is run only if someone has asked.
        if any(not other.draft and other.base == "main" for other in self._sharing(pull)):
            allowed = {right}
        else:
            allowed = {*CONCLUSIONS.values(), "skipped"}
        if pull.shown not in allowed:
            yield f"{name} is {kernels[-1]}, and its check says {pull.shown}"
        if not pull.draft and pull.base == "main" and (verdicts or right != "success"):
            text = "".join(verdicts)
            current = pull.head_sha[:7] in text and "stale" not in text
            accuses = f"compiler pass `{PASS}`" in text.partition("<details>")[0]
            if not current or accuses != (kernels[-1] == "miscompile"):
                yield f"{name} is {kernels[-1]}, and its comment says {text[:300]}"

    def _sharing(self, pull):
        same = (each for each in pull.repo.pulls.values() if each.head_sha == pull.head_sha)
        return [each for each in same if each.open]

    def _share_a_commit(self):
        """A twin that would pass by itself: a draft, or one to a branch that has the kernel."""
        pull = self.people.choice([each for each in self.kernels if each.base == "main"])
        if self.people.random() < 0.5:
            twin = pull.twin(draft=True, fork=pull.fork)
        else:
            branch = f"stack-{len(self.kernels)}"
            pull.repo.git.set_ref(f"refs/heads/{branch}", pull.head_sha)
            pull.push({"README.md": branch})
            self.kernels[pull].append(self.kernels[pull][-1])
            twin = pull.twin(branch, fork=pull.fork)
        self.kernels[twin] = self.kernels[pull][-1:]
        self.seen["twins"] += 1

    def _stack_groups(self, number):
        """A change of the README, queued behind a kernel. An earlier queue may be given up."""
        repo, kernel = self.people.choice([*self.hub.repos.values()]), self.people.choice(KERNELS)
        if self.people.random() < 0.3:
            for group in [each for each in self.groups if each.repo is repo]:
                group.destroy()
                del self.groups[group]
        group = None
        for files in ({KERNEL: f"{kernel} queued {number}"}, {"README.md": f"queued {number}"}):
            group = repo.open_pull(files).enqueue(behind=group, squash=number % 2 == 0)
            self.groups[group] = kernel
        self.seen["stacks"] += 1

    def _pull_request_event(self, number):
        chance, kernel = self.people, self.people.choice(KERNELS)
        files = {KERNEL: f"{kernel} {number}"}
        if not self.kernels or chance.random() < 0.2:
            repo = chance.choice(list(self.hub.repos.values()))
            if chance.random() < 0.2:
                repo.commit({"README.md": str(number)})
            pull = repo.open_pull(files, fork=chance.random() < 0.2, draft=chance.random() < 0.1)
            self.kernels[pull] = [kernel]
            return
        pull, deed = chance.choice(list(self.kernels)[-12:]), chance.random()
        if not pull.open:
            pull.reopen()
        elif deed < 0.08:
            pull.close()
        elif deed < 0.16:
            pull.label(f"label-{number}")
        else:
            pull.push(files, force=chance.random() < 0.2)
            self.kernels[pull].append(kernel)
        if (deed := chance.random()) < 0.1:
            pull.comment("/passblame help")
            self.helps[pull] += 1
        elif deed < 0.15:
            pull.comment("/passblame run")

    def _tick(self):
        """Runners finish, and webhooks are dropped, doubled or held back."""
        # Only a run that the bot follows is finished, so a double ends only by being cancelled.
        for run in self.hub.runs:
            if not run.conclusion and run.id in self._asked_about and self.network.random() < 0.5:
                self.gpus.finish(run)
        for delivery in self.hub.hooks.take():
            copies = self.network.choices([0, 1, 2], [0.2, 0.6, 0.2])[0]
            self.seen[("dropped", "sent", "doubled")[copies]] += 1
            self._late += [delivery] * copies
        self.network.shuffle(self._late)
        keep = len(self._late) // 2
        self._late, due = self._late[:keep], self._late[keep:]
        for delivery in due:
            delivery.send(f"{self.network.choice(self.bots).url}/webhook")

    def _after_request(self, verb, path):
        if verb == "GET" and (run := re.search(r"/actions/runs/(\d+)$", path)):
            self._asked_about.append(int(run[1]))
        if verb == "POST" and path.endswith(("/comments", "/check-runs", "/dispatches")):
            self._strike()

    def _strike(self):
        with self._killing:
            while self._victims:
                self._victims.pop().kill()
                self.seen["kills"] += 1

    def _kill(self, bot, mid_write):
        """Either now, or when GitHub has done a write and not yet answered."""
        self._victims.append(bot)
        self.wait_until(lambda: not (mid_write and self._victims), seconds=2)
        self._strike()
        bot.start()
        self.wait_until(lambda: bot.listening, seconds=120)
