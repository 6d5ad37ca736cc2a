"""What is refused. `docs/internals/results.md` lists these, and a test holds it to them."""

MIB = 1 << 20

MAX_RESULTS_BYTES = 256 * MIB  # after decompression
MAX_LINE_BYTES = 4 * MIB
MAX_RECORDS = 1_000_000
MAX_SECTIONS = 64
MAX_NESTING = 32
MAX_ITEMS = 16_000_000  # in all lists together

MAX_ARCHIVE_BYTES = 128 * MIB
MAX_ARCHIVE_ENTRIES = 10_000
MAX_ARTIFACT_BYTES = 64 * MIB  # one file of `artifacts/`, unpacked
MAX_ARTIFACTS_BYTES = 256 * MIB  # all of them
