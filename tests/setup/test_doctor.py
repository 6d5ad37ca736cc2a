import json
import os
import re
import shutil
import sys
import venv
from pathlib import Path

import pytest

from passblame.config import EngineName
from passblame.environments import sandbox
from passblame.setup import app, machine, origin
from passblame.templating.engine import template
from tests.github_standin import files_of
from tests.setup.checkouts import COMMIT, PIN, call, checkout

NAME = "kernels/attention"
CONFIG, WORKFLOW = Path(".github/passblame.yml"), Path(".github/workflows/passblame-job.yml")


@pytest.fixture(autouse=True)
def initialised(tmp_path, monkeypatch):
    monkeypatch.chdir(checkout(tmp_path / "attention"))
    monkeypatch.setattr(origin, "installed_pin", lambda: origin.Pin(PIN[1], COMMIT))
    for name in [name for name in os.environ if name.startswith("PASSBLAME_GITHUB_")]:
        if name != "PASSBLAME_GITHUB_URL":
            monkeypatch.delenv(name)
    call("init")


@pytest.fixture
def repo(hub, initialised):
    return hub.create_repo(NAME, files_of("."), private=True)


def problems(*arguments, env=None):
    """Each warning and failure, all of which must come with a fix."""
    code, said = call("doctor", *arguments, env=env)
    found = re.findall(r"^  (warn|FAIL)  (.*)\n(?= {8}\S)", said, re.MULTILINE)
    assert len(found) == len(re.findall(r"^  (warn|FAIL)", said, re.MULTILINE)), said
    assert code == any(level == "FAIL" for level, _ in found)
    return "\n".join(f"{level} {text}" for level, text in found)


def test_what_init_sets_up_is_healthy_and_doctor_changes_nothing(hub, repo):
    assert hub.app_permissions == app.permissions(EngineName.ACTIONS)
    assert problems(env=hub.bot_environment(app=True)) == ""
    assert all(verb == "GET" or path.endswith("access_tokens") for verb, path in hub.requests)
    assert any("workflows/passblame-job.yml" in path for _, path in hub.requests)


@pytest.mark.parametrize(
    ("file", "old", "new", "found"),
    [
        (CONFIG, "arch: sm_90", "arch: h100", "FAIL .github/passblame.yml, line 11"),
        (CONFIG, "[tests]", "[test]", "FAIL `tests` names test"),
        (CONFIG, "# requirements", "requirements", "FAIL `requirements` names"),
        (CONFIG, "matrix:", "workflow: {file: a.yml}\nmatrix:", "no .github/workflows/a.yml"),
        (WORKFLOW, "contents: read", "contents: write", "a token that can write"),
        (WORKFLOW, "permissions:\n  contents: read", "", "a token that can write"),
        (WORKFLOW, "github.token", "secrets.TOKEN", "uses a secret"),
        (WORKFLOW, "    steps:\n", "    steps:\n      - uses: actions/cache@v5\n", "uses a cache"),
        (WORKFLOW, "run-name: passblame job", "run-name: GPU job", "lacks the jobs, inputs"),
        (WORKFLOW, "jobs:", "jobs: [", "is not YAML"),
        (WORKFLOW, "jobs:", "work:", "lacks the jobs, inputs"),
        (WORKFLOW, "https://example", "ssh://git@example", "installs passblame over SSH"),
        (WORKFLOW, COMMIT, "main", "does not say which passblame"),
        (WORKFLOW, COMMIT, "2b" * 20, "warn .github/workflows/passblame-job.yml installs 2b2b"),
    ],
)
def test_a_mistake_in_the_checkout(file, old, new, found):
    file.write_text(file.read_text().replace(old, new))
    assert found in problems()


@pytest.mark.parametrize(
    ("recipe", "old", "new", "found"),
    [
        ("", "", "", "FAIL The config names no torch and no compiler"),
        ("packages: [triton, torchvision]", "", "", "FAIL The config names no torch,"),
        ("packages: [apache-tvm-ffi]", "", "", "FAIL The config names no torch and no compiler"),
        ("packages: [torch==2.9.0]", "", "", "warn The config names torch and no compiler"),
        ("packages: [torch]\nrequirements: pins.txt", "", "", ""),
        ("install: pip install -e .", "", "", ""),
        ("", "ubuntu-latest", "self-hosted", ""),
        ("packages: [torch, triton]", "  merge_group:\n", "", "warn .* `merge_group`"),
        ("packages: [torch, triton]", "https://example", "ssh://git@example", "FAIL .* over SSH"),
    ],
)
def test_with_no_server(recipe, old, new, found):
    call("init", "--serverless")
    workflow = WORKFLOW.with_name("passblame-triage.yml")
    workflow.write_text(workflow.read_text().replace(old, new))
    Path("pins.txt").write_text("triton==3.8.0")
    CONFIG.write_text(f"tests: tests\nengine: actions\n{recipe}")
    assert re.fullmatch(found and f"{found}.*", problems())


def test_files_as_windows_saves_them():
    for file in (CONFIG, WORKFLOW):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert problems() == ""


def test_permissions_and_events(hub, repo):
    hub.app_permissions |= {"checks": "read", "contents": "write"}
    del hub.app_permissions["merge_queues"]
    hub.app_events.remove("workflow_run")
    assert problems(env=hub.bot_environment(app=True)).splitlines() == [
        "FAIL The App lacks the permission checks: write.",
        "warn The App lacks the permission merge queues: read.",
        "FAIL The App does not get workflow_run events.",
        "warn The App can write what passblame never does: contents.",
    ]


def test_what_keeps_the_bot_out(hub, repo):
    env = hub.bot_environment(app=True)
    assert "credentials do not work" in problems(env=env | {"PASSBLAME_GITHUB_APP_ID": "8"})
    assert "would ignore" in problems(env=env | {"PASSBLAME_REPOSITORIES": "others/*"})
    assert "lacks a setting" in problems(env=env | {"PASSBLAME_WEBHOOK_SECRET": None})
    assert "setting is wrong" in problems(env=env | {"PASSBLAME_GITHUB_TOKEN": "both"})
    assert "credentials are not set" in problems(NAME)
    hub.faults.next("GET", "/app$", 503)
    assert "did not answer as it should" in problems(env=env)
    repo.set_installed(False)
    assert f"the App is not installed on {NAME}" in problems(env=env)


def test_files_must_be_on_the_default_branch(hub, repo):
    for file in (WORKFLOW, CONFIG):
        repo.commit({str(file): None})
        assert f"{NAME} has no {file} on main" in problems(env=hub.bot_environment(app=True))


def test_a_token_and_a_public_repository(hub, repo):
    repo.private = False
    first, second = problems(env=hub.bot_environment()).splitlines()
    assert "cannot make check runs" in first and "is public" in second
    del repo.roles[hub.token_login]
    assert "FAIL passblame-bot cannot write" in problems(env=hub.bot_environment())


def test_a_runners_environment(tmp_path):
    own = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert problems("--runner", env=own) == ""
    found = problems("--runner", env={"PATH": str(tmp_path)})
    assert "`git` is not on the PATH" in found and "python3 is missing" in found


def test_cells_that_cannot_run_here(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    venv.create(tmp_path / "empty", symlinks=True)
    cells = [{"name": "old", "python": "/absent/python"}, {"name": "gpu", "device": "cuda"}]
    cells += [{"name": "bare", "python": str(tmp_path / "empty")}]
    for name, packages in (("triton", ["triton"]), ("both", ["triton", "torch"])):
        cells += [{"name": name, "python": str(tmp_path / "empty"), "packages": packages}]
    CONFIG.write_text(json.dumps({"tests": "tests", "matrix": cells}))
    for each in sandbox.Sandbox:
        sandbox.why_unusable(each)  # its answer is kept, and must not be that of this PATH

    found = problems(env={"PATH": str(tmp_path / "bin"), "CUDA_VISIBLE_DEVICES": ""})

    assert "FAIL Cell old: there is no Python at /absent/python" in found
    assert re.search("FAIL Cell bare: .* has no Triton", found)
    assert re.findall(r"warn Cell (\w+): .* has no torch", found) == ["triton"]
    assert "FAIL The driver shows no GPU for gpu" in found


@pytest.mark.parametrize(
    ("working", "setting", "found"),
    [
        (["bubblewrap", "landlock"], "", ""),
        (["landlock"], "", "warn Landlock confines jobs, so forks' code will not run: no bubb.*"),
        (["landlock"], "bubblewrap", "FAIL No job will run here."),
        ([], "", "FAIL No job will run here."),
        ([], "none", "warn PASSBLAME_SANDBOX is `none`.*"),
        (["bubblewrap"], "off", "FAIL A setting is wrong."),
    ],
)
def test_what_confines_local_jobs(monkeypatch, working, setting, found):
    for module in (sandbox, machine):
        monkeypatch.setattr(module, "why_unusable", lambda s: None if s in working else f"no {s}")
    CONFIG.write_text("tests: tests\n")
    assert re.fullmatch(found, problems(env={"PASSBLAME_SANDBOX": setting}))


TVM_26 = ["apache-tvm==0.26.0", "apache-tvm-ffi==0.1.13.post3"]
TVM_27 = ["apache-tvm==0.27.0.post1", "apache-tvm-ffi==0.1.14.post1"]
IKET_TOOLS = ["nvidia-cuda-nvrtc==13.2.78", "nvidia-cuda-nvdisasm==13.3.73"]


@pytest.mark.parametrize(
    ("packages", "trace", "found"),
    [
        (TVM_26, None, None),
        ([*TVM_27, *IKET_TOOLS, "nvidia-cutlass-dsl==4.8.0"], "iket", None),
        (["apache-tvm==0.25.0", "apache_tvm_ffi==0.1.16"], None, "FAIL .* apache-tvm-ffi 0.1.16"),
        ([TVM_27[0], TVM_26[1]], None, "FAIL .* cannot work with apache-tvm-ffi 0.1.13.post3"),
        (TVM_27[:1], None, "warn .* nothing pins apache-tvm-ffi"),
        (["apache-tvm==0.25.0", "apache-tvm-ffi==0.1.12"], "iket", "FAIL .* cannot be traced"),
        (
            [*TVM_26, *IKET_TOOLS, "nvidia-cutlass-dsl==4.7.0"],
            "iket",
            "FAIL .* nvidia-cutlass-dsl 4.7",
        ),
        ([*TVM_27, "nvidia-cutlass-dsl==4.6.0"], None, "warn .* no nvidia-cuda-nvrtc"),
    ],
)
def test_releases_that_cannot_work_with_tvm(packages, trace, found):
    Path("requirements.txt").write_text(packages[0])
    config = {"tests": "tests", "requirements": "requirements.txt", "packages": packages[1:]}
    CONFIG.write_text(json.dumps({key: v for key, v in (config | {"trace": trace}).items() if v}))
    about_tvm = [line for line in problems().splitlines() if "TVM" in line]
    assert len(about_tvm) == bool(found)
    assert not found or re.match(found, about_tvm[0])


def test_every_note_has_its_words():
    setup = Path(app.__file__).parent
    sources = [*setup.glob("*.py"), setup.parent / "cli/doctor.py"]
    code = "".join(path.read_text() for path in sources)
    named = set(re.findall(r'(?:ok|warn|fail|skip|note)\)?\(\s*"(\w+)"', code))
    macros = {name for name in vars(template("setup/doctor.txt.j2").module) if name[0] != "_"}
    assert named == macros - {"summary"}
