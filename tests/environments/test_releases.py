import base64
import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from passblame.environments import SetupError
from passblame.environments.index import Index
from passblame.environments.releases import between, releases

PAGE = """
<a href="../files/my_compiler-3.9.0-py3-none-any.whl#sha256=00">x</a>
<a href="../files/my_compiler-3.10.0-py3-none-any.whl" data-requires-python="&gt;=3.11">x</a>
<a href="../files/my-compiler-3.4.0.tar.gz">x</a>
<a href="../files/my_compiler-3.11.0-py3-none-any.whl" data-yanked="">x</a>
<a href="../files/my_compiler-4.0.0rc1-py3-none-any.whl">x</a>
<a href="../files/other-9.0-py3-none-any.whl">x</a> <a href="..">up</a>
"""


@pytest.fixture(autouse=True)
def no_other_index(monkeypatch):
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


class Private(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] == f"Basic {base64.b64encode(b'reader:secret').decode()}":
            super().do_GET()
        else:
            self.send_error(401)


def test_an_index_on_the_web(tmp_path, monkeypatch):
    later = '<meta name="pypi:repository-version" content="2.0">'
    for name, page in {"my-compiler": PAGE, "later": later}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "index.html").write_text(page)
    handler = functools.partial(Private, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        index = Index({"index-url": f"http://reader:secret@127.0.0.1:{server.server_port}"})
        assert releases("My_Compiler", index=index) == ["3.4.0", "3.9.0", "3.10.0"]
        assert releases("my-compiler", "3.10", index) == ["3.4.0", "3.9.0"]
        with pytest.raises(SetupError, match="no release of absent"):
            releases("absent", index=index)
        with pytest.raises(SetupError, match="a page that cannot be read"):
            releases("later", index=index)
        anonymous = Index({"index-url": f"http://127.0.0.1:{server.server_port}"})
        with pytest.raises(SetupError, match="answered 401"):
            releases("my-compiler", index=anonymous)
        monkeypatch.setattr("passblame.environments.releases.MAX_PAGE_BYTES", len(PAGE) - 1)
        with pytest.raises(SetupError, match="sent over"):
            releases("my-compiler", index=index)
        server.shutdown()
    with pytest.raises(SetupError, match="did not answer") as raised:
        releases("my-compiler", index=index)
    assert "secret" not in f"{raised.value} {raised.value.log}"


def test_a_folder_of_wheels(tmp_path):
    for version in ("3.10.0", "3.9.0"):
        (tmp_path / f"triton-{version}-py3-none-any.whl").touch()
    index = Index({"no-index": "1", "find-links": str(tmp_path)})
    assert releases("triton", index=index) == ["3.9.0", "3.10.0"]


def test_between_keeps_its_ends_and_their_direction():
    known = ["3.4.0", "3.5.0", "3.5.1", "3.6.0"]
    assert between(known, "3.4", "3.6.0") == ["3.4", "3.5.0", "3.5.1", "3.6.0"]
    assert between(known, "3.6.0", "3.4.0") == known[::-1]
