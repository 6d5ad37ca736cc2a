"""The routes for issues. Their comments share those of pull requests."""

from tests.github_standin import shapes
from tests.github_standin.repos import MAX_COMMENT_CHARACTERS
from tests.github_standin.routing import need, route


def _check(fields):
    need(0 < len(fields.get("title", "-").strip()) <= 256, "Title is blank or too long")
    need(len(fields.get("body", "")) <= MAX_COMMENT_CHARACTERS, "Body is too long")


@route("GET", "/issues", "issues", "Issue")
def list_issues(call):
    """As on GitHub, pull requests are listed too."""
    wanted = {"open": [True], "closed": [False], "all": [True, False]}
    found = [
        thread
        for _, thread in sorted((call.repo.pulls | call.repo.issues).items())
        if thread.open in wanted[call.query.get("state", "open")]
        and (call.repo.has_issues or thread.number in call.repo.pulls)
        and call.query.get("creator", thread.author) == thread.author
    ]
    found = found if call.query.get("direction") == "asc" else found[::-1]
    return [shapes.issue(thread) for thread in call.page(found)]


@route("POST", "/issues", "issues", "Issue", status=201)
def create_issue(call):
    call.repo.need_issues()
    _check(call.body)
    made = call.repo.open_issue(call.body["title"], call.body["body"], by=call.caller.login)
    return shapes.issue(made)


@route("PATCH", "/issues/{number}", "issues", "Issue")
def edit_issue(call, number):
    call.repo.need_issues()
    issue, fields = call.find(call.repo.issues, number), call.body
    _check(fields)
    issue.title, issue.body = fields.get("title", issue.title), fields.get("body", issue.body)
    if "state" in fields:
        reasons = {"open": ["reopened"], "closed": ["completed", "not_planned"]}
        need(fields["state_reason"] in reasons[fields["state"]], "Not a reason for this state")
        issue.open, issue.state_reason = fields["state"] == "open", fields["state_reason"]
    return shapes.issue(issue)
