"""Where two commits parted, from lists of commits alone, for when GitHub cannot make their diff."""

from collections.abc import Callable

from passblame.github.errors import NotFound, TooLarge
from passblame.github.model import Commit

MAX_PAGES = 200


class Ancestry:
    """`page` lists a commit, then some of its ancestors. Only parents are trusted, never dates."""

    def __init__(self, page: Callable[[str], list[Commit]], base: str, head: str) -> None:
        first = page(base), page(head)
        self._known = {commit.sha: commit for commits in first for commit in commits}
        for _ in range(MAX_PAGES):
            of_base, of_head = (self._reach(commits[0].sha) for commits in first)
            common = of_base.keys() & of_head.keys()
            best = common - {parent for sha in common for parent in self._parents(sha)}
            # Only what lies behind every candidate cannot lead to a better one.
            settled = common.intersection(*map(self._reach, best))
            unread = (of_base.keys() | of_head.keys()) - self._known.keys() - settled
            if not unread:
                break
            # The nearest, so that neither side is read far past the other.
            nearest = min(unread, key=lambda sha: (of_base.get(sha) or of_head[sha], sha))
            self._known |= {commit.sha: commit for commit in page(nearest)}
        else:
            raise TooLarge(f"the merge base of {base} and {head} lies too far back")
        if not best:
            raise NotFound(f"{base} and {head} have no commit in common")
        self.merge_base = min(best)  # crossed merges leave several that are equally good
        self.ahead = [self._known[sha] for sha in of_head.keys() - common]

    def _parents(self, sha: str) -> tuple[str, ...]:
        return self._known[sha].parents if sha in self._known else ()

    def _reach(self, start: str) -> dict[str, int]:
        """A commit and its known ancestors, with their distance from it."""
        distance, queue = {start: 0}, [start]
        for sha in queue:
            queue += (new := [parent for parent in self._parents(sha) if parent not in distance])
            distance |= dict.fromkeys(new, distance[sha] + 1)
        return distance
