import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passblame.environments import SetupError
from passblame.environments.requirements import read_requirements
from tests.environments.projects import write

FILE = """\
# The compiler
triton==3.8.0 \\
    --hash=sha256:00
numpy >= 1.26  # arrays
-r more/tests.txt
-e .
--extra-index-url https://wheels.invalid/simple
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_reads_as_pip_reads_it(tmp_path, encoding, ending):
    included = "pytest; python_version > '3'\n-c pins.txt\n-r ../r.txt\n"
    write(tmp_path, {"more/tests.txt": included, "more/pins.txt": "NumPy==2.0\nunused==1\n"})
    (tmp_path / "r.txt").write_bytes(FILE.replace("\n", ending).encode(encoding))
    found = read_requirements(tmp_path, "r.txt", tmp_path)
    wanted = ("triton==3.8.0", "numpy>= 1.26,==2.0", "pytest ; python_version > '3'", ".")
    assert found.packages == wanted
    assert found.index_options[0] == "--extra-index-url=https://wheels.invalid/simple"


def test_bytes_that_are_not_text_are_refused_with_their_line(tmp_path):
    (tmp_path / "r.txt").write_bytes(b"numpy\ncaf\xe9\n")
    with pytest.raises(SetupError, match=r"r\.txt, line 2: this is not UTF-8 text"):
        read_requirements(tmp_path, "r.txt", tmp_path)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("-r ../outside.txt", "outside the repository"),
        ("-r link.txt", "outside the repository"),
        ("-r gone.txt", "no requirements file gone.txt"),
        ("a\n\n--target /", "r.txt, line 3: the option --target"),
        ("a\n" * 2001, "more than 2,000"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_refused(tmp_path, text, words):
    write(tmp_path, {"outside.txt": "secret", "repository/r.txt": text})
    repository = tmp_path / "repository"
    (repository / "link.txt").symlink_to(tmp_path / "outside.txt")
    with pytest.raises(SetupError, match=words):
        read_requirements(repository, "r.txt", repository)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*"-\\\n #'=;[]\0\u2028a", "-r ", "-e", "--pre", "==1"])))
def test_any_text_gives_requirements_or_a_clear_error(tmp_path_factory, pieces):
    folder = tmp_path_factory.getbasetemp()
    (folder / "any.txt").write_text("".join(pieces))
    with contextlib.suppress(SetupError):
        found = read_requirements(folder, "any.txt", folder)
        assert all(package and "\n" not in package for package in found.packages)
