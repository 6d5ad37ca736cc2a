"""Who can open what."""

import re
import time
from dataclasses import replace
from urllib.parse import urljoin

import pytest
import time_machine

from passblame.service import urls
from passblame.service.urls import Access
from tests.service.bots import get
from tests.service.nights import NIGHTLY
from tests.service.world import FILES, MISCOMPILE, answer
from tests.web.pages.markup import Page
from tests.web.pages.site import DAY, Project


def bare(url):
    return url.partition("?")[0]


def key_of(project):
    return project.urls["run"].partition("key=")[2]


def reachable(site, start):
    """Every address of the bot's that can be reached from `start`, with what it answers."""
    found, waiting = {}, [start]
    while waiting:
        if (url := waiting.pop()) in found or not url.startswith(f"{site.url}/"):
            continue
        status, content, headers = found[url] = get(url)
        if status == 200 and "/frames/" not in url and headers.get_content_type() == "text/html":
            page = Page(content)
            targets = page.values("a", "href") + page.values("iframe", "src")
            waiting += [urljoin(url, target).partition("#")[0] for target in targets]
    return found


@pytest.fixture(scope="module")
def crawled(site, private):
    found = reachable(site, private.urls["repository"])
    return {url: reply for url, reply in found.items() if "key=" in url}


def test_every_link_inside_works_and_carries_the_same_key(private, crawled):
    assert {status for status, _, _ in crawled.values()} == {200}
    assert set(private.urls.values()) <= set(crawled)
    assert {url.partition("key=")[2] for url in crawled} == {key_of(private)}
    for kind in ("/frames/", "/results.jsonl", ".zip", ".mlir", "/report.json"):
        assert any(kind in url for url in crawled)


def test_none_opens_without_its_key_or_with_that_of_another_repository(site, private, crawled):
    other = key_of(Project(site, "kernels/other", private=True, nights=1))
    for url in {bare(url) for url in crawled} - {bare(private.urls["index"])}:
        assert get(url)[0] == get(f"{url}?key={other}")[0] == 404, url
    assert "kernels/secret" not in site.page(f"?key={other}").text


def test_a_private_page_answers_as_one_that_does_not_exist(site, private):
    assert get(bare(private.urls["run"]))[:2] == get(f"{site.url}/pages/runs/99999")[:2]


def test_lists_hold_only_what_the_visitor_may_see(site, public, private):
    assert "kernels/attention" in site.page("").text and "secret" not in site.page("").text
    page = site.page(private.urls["index"])
    assert "kernels/attention" in page.text and "kernels/secret" in page.text
    assert f"./runs/{public.run.id}" in page.values("a", "href")


def test_a_public_run_does_not_lead_to_the_files_of_a_private_job(site, public, private):
    files = f"{site.url}/pages/runs/{public.run.id}/files"
    assert get(f"{files}/{public.job.id}/results.jsonl")[0] == 200
    assert get(f"{files}/{private.job.id}/results.jsonl")[0] == 404


def test_a_key_cannot_be_altered(private):
    expires, signature = key_of(private).split(".")
    later = f"{int(expires) + 1}.{signature}"
    for key in (later, signature, f"{expires}.", f"{expires}.{signature}0", "%ff.%00", "9" * 5000):
        assert get(f"{bare(private.urls['run'])}?key={key}")[0] == 404


def test_an_expired_link_says_how_to_get_a_new_one(site, private):
    with time_machine.travel(time.time() - 29.9 * DAY):
        assert site.page(old := private.urls["run"])
    with time_machine.travel(time.time() - 31.1 * DAY):
        expired = private.urls
    assert get(old)[0] == 200
    status, content, _ = get(expired["run"])
    assert status == 410 and "pool_kernel" not in Page(content).text
    assert "comment /passblame status on a pull request of kernels/secret" in Page(content).text
    assert "secret" not in site.page(expired["index"]).text


def test_what_ends_a_key_or_calls_for_one(site, public, private):
    settings, key, secret, open = (
        site.settings,
        key_of(private),
        private.repository,
        public.repository,
    )
    assert urls.access(settings, secret, key) is Access.KEYED
    assert urls.access(settings, open, "") is Access.PUBLIC
    closed = [
        (replace(settings, webhook_secret="another"), secret, key),
        (settings, replace(secret, name="kernels/renamed"), key),
        (settings, replace(secret, id=secret.id + 100), key),
        (replace(settings, repositories=("others/*",)), open, ""),
        (replace(settings, github_url="http://127.0.0.1:9/api/v3"), open, ""),
        (settings, replace(open, public_at=time.time() - 25 * 3600), ""),
    ]
    assert {urls.access(*case) for case in closed} == {Access.NONE}
    assert urls.run_url(replace(settings, public_url=None), secret, 1) is None


def test_pages_hold_no_markup_of_others_and_files_are_never_pages(crawled):
    for url, (_, content, headers) in crawled.items():
        policy = headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "script-src" not in policy
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert headers["Referrer-Policy"] == "no-referrer"
        if "/files/" in url or "/report.json" in url:
            assert headers["Content-Disposition"].startswith("attachment;")
            assert headers.get_content_type() == "application/octet-stream"
        elif "/frames/" in url:
            assert policy.startswith("sandbox;")
        else:
            assert "unsafe" not in policy and not Page(content).injected, url


def test_the_bot_links_to_its_pages_and_closes_them_when_a_repository_turns_private(
    hub, gpus, start_bot
):
    repo = hub.create_repo("kernels/attention", FILES, workflow=True)
    outside = "http://127.0.0.1:9/bot"
    bot = start_bot(public_url=outside, resync_seconds=0.3)
    hub.wait_for(lambda: any(each.public_at for each in bot.rows("repositories")))
    pull = repo.open_pull(MISCOMPILE)
    (comment,) = hub.wait_for(lambda: pull.bot_comments)
    url = bot.url + re.search(rf"\[full report\]\({outside}(\S+)\)", comment.body)[1]
    assert "key" not in url and "Wrong values in pool_kernel" in Page(get(url)[1]).text

    repo.private = True
    hub.wait_for(lambda: get(url)[0] == 404)
    fresh = re.search(rf"\({outside}(/pages/[^)]+)\)", answer(pull, "/passblame status"))[1]
    assert "Wrong values in pool_kernel" in Page(get(bot.url + fresh)[1]).text


def test_a_tracking_issue_leads_to_its_nights_and_its_bisection(nights):
    outside = "http://127.0.0.1:9/bot"
    nights.begin(NIGHTLY, public_url=outside)
    nights.night()
    nights.repo.commit({"README.md": "words"})
    bad = nights.night("miscompile")
    nights.night("miscompile still")
    paths = re.findall(rf"\({outside}(/pages/[^)]+)\)", nights.issue.body)
    found = reachable(nights.bot, nights.bot.url + paths[0])
    assert {status for status, _, _ in found.values()} == {200}
    texts = {
        url: Page(content).text
        for url, (_, content, h) in found.items()
        if "html" in h["Content-Type"]
    }
    said = " ".join(texts[nights.bot.url + path] for path in paths)
    assert "Wrong values in pool_kernel" in said and "regressed since" in said
    assert "1 regression of this schedule is still open" in said
    assert "merge base" not in said and "this PR" not in said
    (bisection,) = (text for text in texts.values() if "which gets the whole answer" in text)
    assert bad[:7] in bisection and "probe" in bisection
