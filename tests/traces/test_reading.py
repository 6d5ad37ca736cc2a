import gzip
import json
import random
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame_runner.traces import TraceError, read_trace, reading, summarise
from passblame_runner.traces.iket import payload_value
from passblame_runner.traces.iket_runs import Runs
from tests.traces.samples import DATA, EPOCH, PAIRS, launch, sample, summary_of, text_of, write

EMPTY = '{"graphLaunches":{},"launches":[],"locationTable":[],"stringTable":[]}'


def compact(document):
    return json.dumps(document, separators=(",", ":"), sort_keys=True)


def contents(trace):
    tables = (trace.launches, trace.warps, trace.ranges, trace.markers)
    return trace.kernels, trace.names, trace.unfinished, [table.tobytes() for table in tables]


@pytest.mark.parametrize(
    ("name", "tool", "launches", "warps", "ranges", "markers"),
    [
        ("iket-4.6-base", "iket", 5, 20, 60, 20),
        ("iket-4.8-base", "iket", 5, 40, 680, 80),
        ("iket-4.8-cuda-graph", "iket", 4, 32, 544, 64),
        ("iket-4.8-lifetimes-only", "iket", 5, 40, 0, 0),
        ("iket-4.8-one-cta", "iket", 5, 10, 170, 20),
        ("proton-scopes-base", "proton", 6, 24, 72, 0),
        ("proton-kernels-base", "proton", 12, 0, 0, 0),  # two streams, so two documents
        ("torch-base", "torch", 12, 0, 0, 0),
    ],
)
def test_real_traces_are_known_by_content(name, tool, launches, warps, ranges, markers, tmp_path):
    trace = read_trace(shutil.copy(sample(name), tmp_path / "nameless"))
    sizes = map(len, (trace.launches, trace.warps, trace.ranges, trace.markers))
    assert (trace.tool, *sizes) == (tool, launches, warps, ranges, markers)


def test_the_public_trace_reads_beside_its_launchers_empty_one(shared):
    folder = shared / "traces/iket/public"
    assert read_trace(folder / "iket_pid_0x134e.trace.json.gz").is_empty
    assert sum(timing.count for timing in summary_of(folder).kernels[0].ranges) == 2832


def test_payloads_of_markers_and_ranges():
    trace = read_trace(sample("iket-4.8-base"))

    def values(table, name):
        rows = table[table["name"] == trace.names.index(name)]
        return {payload_value(*row) for row in rows[["payload_type", "payload"]].tolist()}

    assert values(trace.markers, "done") == {-1.5}
    assert values(trace.ranges, "tile") == {0, 1, 2, 3}
    assert values(trace.ranges, "load") == {None}


@pytest.mark.parametrize(
    ("kind", "bits", "value"),
    [
        *((1, 0xFF, -1), (2, 0xFF, 255), (5, 2**32 - 2, -2), (7, 2**64 - 1, -1)),
        *((16, 2**64 - 1, 2**64 - 1), (11, 0x3E00, 1.5), (12, 0xBFC0, -1.5)),
        *((14, 0x4000 << 48, 2.0), (15, 255, "0xff")),
    ],
)
def test_payload_types(kind, bits, value):
    assert payload_value(kind, bits) == value


def test_timestamps_stay_integers(tmp_path):
    trace = read_trace(write(tmp_path / "t", launch(("a", 0, 1), ("a", 2, 35))))
    assert trace.ranges[["start", "end"]].tolist() == [(0, 1), (2, 35)]


def test_inline_names_and_places_read_as_indexes_do(tmp_path):
    document = json.loads(text_of("iket-4.8-base"))
    names, places = document.pop("stringTable"), document.pop("locationTable")
    for each in document["launches"]:
        for record in each["ranges"]:
            record["rangeName"] = names[record.pop("rangeNameIdx")]
            record["warpLocs"] = [places[at] for at in record.pop("warpLocIdxs")]
        for record in each["markers"]:
            record["markerName"] = names[record.pop("markerNameIdx")]
        for record in each["markers"] + each["warpLifetimes"]:
            record["location"] = places[record.pop("locIdx")]
    (path := tmp_path / "inline.json").write_text(json.dumps(document))
    assert summary_of(path) == summary_of(sample("iket-4.8-base"))


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_files_as_editors_save_them(pair, encoding, tmp_path):
    text = "\r\n" + text_of(f"{pair}-base").decode().replace(',"', ',\r\n\t"') + "\r\n\r\n"
    (path := tmp_path / "saved").write_bytes(text.encode(encoding))
    assert summary_of(path) == summary_of(sample(f"{pair}-base"))


def test_numbers_kept_as_text_and_padded_names(tmp_path):
    document = json.loads(text_of("iket-4.6-base"), parse_int=str)
    document["launches"][0]["kernelName"] += " "
    (path := tmp_path / "saved").write_text(json.dumps(document))
    assert contents(read_trace(path)) == contents(read_trace(sample("iket-4.6-base")))


def test_the_quick_path_takes_every_record_that_the_tool_writes():
    for name in ("iket-4.6-base", "iket-4.8-base", "iket-4.8-cuda-graph"):
        left = Runs().lift([text_of(name)])
        assert not any(key in left for key in (b"startTs", b"timestamp", b"warpId"))


def random_trace(chance):
    def time():
        return EPOCH + 32 * chance.randrange(12)

    def payload():
        bits = chance.choice([0, 7, 2**63, 2**64 - 1])
        return chance.choice([{}, {"payloadType": chance.randint(1, 16), "payloadVal": bits}])

    def some(make):
        # An unknown key sends a record down the general path, between quick ones.
        extras = chance.choices([{}, {"zone": 1}], [9, 1], k=chance.randrange(7))
        return [make() | extra for extra in extras]

    def a_range():
        events = [{"eventId": 1, "timestamp": time(), **payload()} for _ in range(2)]
        return dict.fromkeys(["rangeColor", "rangeId", "rangeScope"], 0) | {
            "rangeType": chance.randint(1, 2),
            "rangeNameIdx": chance.randrange(4),
            "startTs": time(),
            "endTs": time() + 128,
            "internalEvents": events,
            "warpLocIdxs": [chance.randrange(4)] * 2,
        }

    def a_marker():
        where = {"locIdx": chance.randrange(4), "markerNameIdx": chance.randrange(4)}
        return {"color": 0, "timestamp": time(), **where, **payload()}

    def a_launch():
        return {
            "kernelName": chance.choice(["k", '{"endTs":1,"locIdx":0,"startTs":0}', "é"]),
            "ranges": some(a_range),
            "markers": some(a_marker),
            "warpLifetimes": some(
                lambda: {"locIdx": chance.randrange(4), "startTs": time(), "endTs": time() + 512}
            ),
        }

    places = [{"ctaId": [chance.randrange(2), 0, 1], "warpId": at % 2} for at in range(4)]
    return {
        "launches": some(a_launch),
        "graphLaunches": {"graph_exec_1:0": some(a_launch)},
        "stringTable": ["a", "b", "a", 'é"],'],
        "locationTable": [place | {"gpcId": 0, "smId": 1, "tpcId": 2} for place in places],
    }


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.integers(), st.integers(50, 5000))
def test_the_quick_and_the_general_path_agree(tmp_path_factory, seed, chunk):
    document, folder = random_trace(random.Random(seed)), tmp_path_factory.getbasetemp()
    (folder / "quick.json").write_text(compact(document))
    (folder / "general.json").write_text(json.dumps(document, indent=1, ensure_ascii=False))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "CHUNK_BYTES", chunk)
        quick, general = (read_trace(folder / name) for name in ("quick.json", "general.json"))
    assert contents(quick) == contents(general)
    assert summarise(quick) == summarise(general)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.sampled_from(list(PAIRS)), st.integers())
def test_any_wrong_value_gives_a_summary_or_a_trace_error(tmp_path_factory, pair, seed):
    name = "iket-4.8-one-cta" if pair == "iket-4.8" else f"{pair}-base"
    chance = random.Random(seed)
    node = document = json.JSONDecoder().raw_decode(text_of(name).decode().strip())[0]
    while True:
        key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key]) or chance.random() < 0.1:
            break
        node = node[key]
    node[key] = chance.choice([None, -1, 2**63, 10**30, 1e308, float("nan"), "x", [], [[]], {}])
    (path := tmp_path_factory.getbasetemp() / "wrong.json").write_text(compact(document))
    try:
        summary = summary_of(path)
    except TraceError as error:
        assert str(error).startswith(str(path))
    else:
        assert summary.from_json(json.loads(json.dumps(summary.to_json()))) == summary


def test_a_folder_is_read_at_any_depth_and_other_files_are_passed_over(tmp_path):
    (deep := tmp_path / "a/b").mkdir(parents=True)
    shutil.copy(sample("iket-4.8-base"), deep / "1.trace.json.gz")
    (deep / "1.trace.json").write_bytes(text_of("iket-4.8-base"))
    shutil.copy(sample("iket-4.8-head"), tmp_path)  # its string table is in another order
    shutil.copy(DATA / "run-iket.stats.json", tmp_path)
    (tmp_path / "launcher.trace.json").write_text(EMPTY)
    (tmp_path / "1.pftrace").write_bytes(b"\n\x05\x00")
    (tmp_path / "run.log").write_text("[run-iket] done")
    (kernel,) = summary_of(tmp_path).kernels
    assert (kernel.time.count, kernel.ranges[0].name, kernel.ranges[0].count) == (
        10,
        "compute",
        320,
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"run-iket.stats.json": (DATA / "run-iket.stats.json").read_bytes()}, "only run-iket"),
        ({"a": text_of("iket-4.6-base"), "b": text_of("torch-base")}, "several tools"),
        ({"a": text_of("iket-4.6-base"), "b": text_of("iket-4.6-head")[:900]}, "b: it is cut off"),
        ({"a": text_of("iket-4.6-base"), "b.trace.json": b""}, "the file is empty"),
    ],
    ids=["statistics", "mixed", "cut-off", "no-bytes"],
)
def test_a_folder_hides_no_fault(files, message, tmp_path):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(TraceError, match=message):
        read_trace(tmp_path)


@pytest.mark.parametrize("pair", PAIRS)
def test_a_cut_off_file_is_called_so(pair, tmp_path):
    whole = text_of(f"{pair}-base").strip()
    cuts = [whole[:at] for at in range(40, len(whole) - 1, len(whole) // 23)]
    for content in [*cuts, gzip.compress(whole)[:-30]]:
        (tmp_path / "t").write_bytes(content)
        with pytest.raises(TraceError, match="cut off"):
            read_trace(tmp_path / "t")


BAD = {
    "not JSON": b"name,time\na,1\n",
    "JSON, but not": b'{"benchmarks": []}',
    "statistics": (DATA / "run-iket.stats.json").read_bytes(),
    "neither Proton": b'{"traceEvents": [{"ph": "X", "name": "paint", "ts": 0, "dur": 1}]}',
    "archive": b"PK\x03\x04",
    "nested too deeply": b'{"launches":' + b"[" * 200_000,
    "broken on line 2": b'{"launches": [\n{]}',
    "several JSON documents": EMPTY.encode() * 2,
    "gzip data is damaged": b"\x1f\x8b" + b"x" * 30,
    "times its size": gzip.compress(b'{"launches":[') + gzip.compress(b" " * (1 << 20)) * 2000,
    "has no 'endTs'": text_of("iket-4.6-base").replace(b"endTs", b"end", 1),
    "entry 99 of `stringTable`": text_of("iket-4.6-base").replace(b'NameIdx":1', b'NameIdx":99'),
    "entry 99 of `locationTable`": text_of("iket-4.6-base").replace(b"[1,1]", b"[99,99]"),
    "rounded its timestamps": compact(
        json.loads(text_of("iket-4.6-base"), parse_int=float)
    ).encode(),
    "18 minutes": compact({"launches": [launch(("a", -EPOCH, 0))]}).encode(),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_files_name_their_fault(message, tmp_path):
    (tmp_path / "t").write_bytes(BAD[message])
    with pytest.raises(TraceError, match=message):
        read_trace(tmp_path / "t")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "t").open("wb") as file:
        file.write(b'{"launches":[')
        file.truncate(reading.MAX_BYTES + 1)
    with pytest.raises(TraceError, match="larger than 512 MiB"):
        read_trace(path)


def test_a_tree_of_kernel_times_adds_up_over_its_callers(tmp_path):
    def node(name, *children, **metrics):
        return {"frame": {"name": name}, "metrics": metrics, "children": children}

    calls = [node(f"step{n}", node("gemm", count=n, **{"time (ns)": 900})) for n in (1, 2)]
    (tmp_path / "t").write_text(json.dumps([node("ROOT", *calls), {"CUDA": {}}]))
    (kernel,) = summary_of(tmp_path / "t").kernels
    assert (kernel.name, kernel.time.count, kernel.time.median) == ("gemm", 3, 600)
