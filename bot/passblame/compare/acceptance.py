"""Which finding each accepted or known id covers. No id covers two."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from passblame.compare.identity import by_name, digests
from passblame.compare.model import Basis, Finding, Status
from passblame.compare.renames import Renames


def with_reasons(
    findings: Sequence[Finding], accepted: Mapping[str, str], renames: Renames | None
) -> list[Finding]:
    renamed = {*renames.kernels.values(), *renames.originals} if renames else set()
    by_digest: dict[str, list[Finding]] = {}
    for finding in findings if accepted else ():
        # Code that was right under this very name has only come to look like another's.
        kept = (
            finding.basis is Basis.RIGHT_ON_BASE
            and not {finding.kernel or finding.tests[0]} & renamed
            and not (finding.call and finding.call.timed.formerly)
        )
        for digest in map(by_name, (finding.id, *finding.aliases)) if kept else finding.digests:
            by_digest.setdefault(digest, []).append(finding)
    reasons = {}
    for id, reason in accepted.items():
        found = {each.id: each for digest in digests(id) for each in by_digest.get(digest, ())}
        if (covered := _meant(id, list(found.values()))) and covered.status.on_head:
            reasons[covered.id] = reason
    return [replace(f, accepted=reasons[f.id]) if f.id in reasons else f for f in findings]


def _meant(id: str, findings: list[Finding]) -> Finding | None:
    """A copy of a kernel answers to the original's id too, and is not covered by it."""
    named = [each for each in findings if by_name(id) == by_name(each.id)]
    old = [each for each in findings if each.status is Status.EXISTING]
    best = named or old or findings
    return best[0] if len(best) == 1 else None
