"""What a pull request is told, push by push."""

import re

import cmarkgfm
import pytest

from passblame.report import MARKER
from tests.results.samples import PASS
from tests.service.bots import get
from tests.service.gpus import BUNDLE, KERNEL
from tests.service.world import CLEAN, CONFIG, CONFIG_PATH, MISCOMPILE, becomes, concluded


def test_a_clean_pull_request_gets_a_check_and_no_comment(repo, bot):
    pull = repo.open_pull(CLEAN)
    assert concluded(pull).conclusion == "success"
    bot.settle()
    assert pull.comments == []
    assert len(pull.checks) == 1
    assert pull.check.history[0][0] == "in_progress"


def test_a_miscompile_is_named_and_its_line_annotated(repo, bot):
    pull = repo.open_pull(MISCOMPILE)
    check = becomes(pull, "failure")
    (comment,) = pull.comments
    assert comment.body.startswith(MARKER)
    assert PASS in comment.body
    assert pull.head_sha[:7] in comment.body and repo.head()[:7] in comment.body
    assert [(mark["path"], mark["start_line"]) for mark in check.annotations] == [
        ("kernels.py", 12)
    ]
    assert check.details_url.endswith(str(comment.id))


def test_a_token_gets_a_commit_status(hub, repo, gpus, start_bot):
    bot = start_bot(app=False)
    pull = repo.open_pull(MISCOMPILE)
    hub.wait_for(lambda: pull.status and pull.status["state"] == "failure")
    assert repo.statuses[pull.head_sha][0]["state"] == "pending"
    assert PASS in pull.status["description"]
    bot.settle()
    assert not pull.checks
    assert len(pull.comments) == 1  # its own comment names `/passblame accept`, and is not obeyed


def test_a_push_marks_the_comment_stale_and_a_fix_edits_it(hub, repo, gpus, bot):
    pull = repo.open_pull(MISCOMPILE)
    concluded(pull)
    (comment,) = pull.comments
    gpus.automatic(False)
    fix = pull.push(CLEAN)
    hub.wait_for(lambda: "stale" in comment.body)
    assert f"the newer commit `{fix[:7]}` is being tested" in comment.body
    gpus.finish(gpus.wait_for("head", fix))
    becomes(pull, "success")
    assert pull.comments == [comment]
    assert "stale" not in comment.body
    assert "since the last push: 1 fixed" in comment.body


def test_a_verdict_that_turns_bad_again_gets_a_fresh_comment(repo, bot):
    pull = repo.open_pull(MISCOMPILE)
    concluded(pull)
    for kernel in ("miscompile crash", "broken", "crash", "ok 2"):
        pull.push({KERNEL: kernel})
        concluded(pull)
        assert len(pull.comments) == 1
    pull.push(MISCOMPILE)
    concluded(pull)
    bot.settle()
    old, new = pull.comments
    assert PASS in new.body and new.body.startswith(MARKER)
    assert "Superseded" in old.body and MARKER not in old.body


def test_a_deleted_comment_comes_back_only_with_bad_news(repo, bot):
    pull = repo.open_pull(MISCOMPILE)
    concluded(pull)
    pull.comments[0].delete()
    pull.push({KERNEL: "crash"})
    concluded(pull)
    (comment,) = pull.comments
    assert "stale" not in comment.body
    comment.delete()
    pull.push(CLEAN)
    concluded(pull)
    bot.settle()
    assert pull.comments == []


def test_a_comment_that_cannot_be_posted_does_not_hang_the_check(hub, repo, bot):
    hub.faults.next("POST", "/comments$", 403, times=100)
    assert concluded(repo.open_pull(MISCOMPILE)).conclusion == "failure"


def test_a_broken_side_is_never_green(repo, bot):
    pull = repo.open_pull({KERNEL: "broken"})
    assert concluded(pull).conclusion == "action_required"
    assert "the install command failed" in pull.comments[0].body


def test_only_the_configured_kinds_block(repo, bot):
    repo.commit({CONFIG_PATH: CONFIG + "block: [crash]\n"})
    pull = repo.open_pull(MISCOMPILE)
    assert concluded(pull).conclusion == "success"
    assert PASS in pull.comments[0].body


def test_templates_come_from_the_default_branch(repo, bot):
    override = ".github/words/report/comment.md.j2"
    repo.commit(
        {CONFIG_PATH: CONFIG + "templates: .github/words\n", override: "Ours: {{ verdict }}"}
    )
    pull = repo.open_pull(MISCOMPILE | {override: "All is well"})
    concluded(pull)
    assert "Ours: regressed" in pull.comments[0].body


@pytest.mark.parametrize("kernel", ["miscompile", "fails"])
def test_hostile_test_names_stay_text(repo, gpus, start_bot, kernel):
    bot = start_bot(app=False)
    name = f"t.py::test[@org/team|`a`<img src=x>{MARKER}#12\n/passblame cancel\n[a](http://b.c)]"
    pull = repo.open_pull({KERNEL: f"{kernel}\n{name}"})
    pull.hub.wait_for(lambda: pull.comments)
    bot.settle()
    (comment,) = pull.comments
    assert comment.body.count(MARKER) == 1 and comment.reactions == []
    unsafe = cmarkgfm.cmark.Options.CMARK_OPT_UNSAFE
    html = cmarkgfm.github_flavored_markdown_to_html(comment.body, unsafe)
    assert "@org/team" in html
    prose = re.sub(r"<code[^>]*>.*?</code>", "", html, flags=re.DOTALL)
    assert not re.search(r"@org|#12|<img|href=\"http://b", prose)


def test_a_bundle_is_served_by_a_signed_link(repo, gpus, start_bot):
    bot = start_bot(public_url="https://bot.example")
    pull = repo.open_pull(MISCOMPILE)
    concluded(pull)
    (path,) = re.findall(r"\(https://bot\.example(/artifacts/\S+?)\)", pull.comments[0].body)
    status, body, headers = get(bot.url + path)
    assert (status, body) == (200, BUNDLE)
    (saved,) = re.findall(
        r'^attachment; filename="(reproducer-.*)"', headers["Content-Disposition"]
    )
    assert f"passblame replay {saved}\n" in pull.comments[0].body
    _, _, job, signature, name = path.split("/")
    assert get(f"{bot.url}/artifacts/{job}/{'0' * 32}/{name}")[0] == 404
    assert get(f"{bot.url}/artifacts/{job}/{signature}/results.jsonl")[0] == 404


def test_with_no_public_address_the_bundle_is_in_the_actions_artifact(repo, gpus, bot):
    pull = repo.open_pull(MISCOMPILE)
    concluded(pull)
    (head,), (base,) = gpus.runs("head"), gpus.runs("base")
    assert f"[the job's output]({head.html_url})" in pull.comments[0].body
    assert head.spec.reduce and not base.spec.reduce
