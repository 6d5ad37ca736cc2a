import gzip
import hashlib
import io
import random
import stat
import struct
import tracemalloc
import zipfile

import pytest

from passblame.compare import compare
from passblame.report import CellResult, Report, render
from passblame.results import ResultsError, limits, unpack_artifact
from tests.results.samples import jsonl, launch, section

HEAD = section(launch())
RESULTS = jsonl(HEAD)
IR = b"module {}"
NAME = hashlib.sha256(IR).hexdigest() + ".ttgir"


def zipped(*entries, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in entries:
            archive.writestr(name, content)
    return buffer.getvalue()


def beside_results(*entries):
    return zipped(("results.jsonl", RESULTS), *entries)


def symlink(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


GOOD = beside_results(("artifacts/", ""), (f"artifacts/{NAME}", IR), ("job.log", "text"))


def test_results_and_artifacts_are_unpacked():
    artifact = unpack_artifact(GOOD)
    assert artifact.results.side("head") == HEAD
    assert (artifact.content, artifact.files) == (RESULTS, {NAME: IR})


@pytest.mark.parametrize("data", [RESULTS, gzip.compress(RESULTS)], ids=["plain", "gzip"])
def test_an_upload_need_not_be_zipped(data):
    assert unpack_artifact(data).results.side("head") == HEAD


REFUSED = {
    "cut off or corrupt": GOOD[:-30],
    "holds no results.jsonl": zipped(("other.jsonl", RESULTS)),
    "results.jsonl: line 1": zipped(("results.jsonl", "hello")),
    "does not match its hash": beside_results((f"artifacts/{NAME}", "other")),
    "'../x' points outside": beside_results(("../x", "")),
    "'a/../../x' points outside": beside_results(("a\\..\\..\\x", "")),
    "'/x' points outside": beside_results(("/x", "")),
    "is a symbolic link": beside_results((symlink(f"artifacts/{NAME}"), "target")),
    "is there twice": beside_results(("./results.jsonl", RESULTS)),
    "neither stored nor deflated": zipped(("results.jsonl", RESULTS), method=zipfile.ZIP_BZIP2),
}


@pytest.mark.parametrize("complaint", REFUSED)
def test_a_bad_artifact_ends_as_inconclusive_with_its_cause(complaint):
    with pytest.raises(ResultsError, match=complaint) as caught:
        unpack_artifact(REFUSED[complaint])
    report = Report((CellResult(failure=str(caught.value)),))
    assert report.verdict == "inconclusive"
    assert "Inconclusive" in render(report, "comment")
    assert complaint in render(report, "text")


def test_cut_off_results_in_a_whole_zip_are_inconclusive():
    results = unpack_artifact(zipped(("results.jsonl", RESULTS[:-9]))).results
    assert compare(None, results.side("head")).verdict == "inconclusive"


@pytest.mark.parametrize(
    "limit",
    [
        "MAX_ARCHIVE_BYTES",
        "MAX_ARCHIVE_ENTRIES",
        "MAX_RESULTS_BYTES",
        "MAX_ARTIFACT_BYTES",
        "MAX_ARTIFACTS_BYTES",
    ],
)
def test_limits_hold(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(ResultsError, match=r"the limit is|more than 2 entries"):
        unpack_artifact(GOOD)


def test_an_entry_that_lies_about_its_size_is_not_expanded():
    data = bytearray(zipped(("results.jsonl", b"\n" * (32 << 20))))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 100)
    tracemalloc.start()
    try:
        with pytest.raises(ResultsError, match="corrupt"):
            unpack_artifact(bytes(data))
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_any_damage_gives_the_same_results_or_a_clear_error():
    chance = random.Random(0)
    for _ in range(600):
        data = bytearray(GOOD)
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
        try:
            artifact = unpack_artifact(bytes(data))
        except ResultsError:
            continue
        assert artifact.content == RESULTS
