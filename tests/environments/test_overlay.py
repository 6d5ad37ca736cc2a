import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest

from passblame.environments import SetupError, installer
from passblame.environments.index import read_index
from passblame.environments.installer import Private
from passblame.environments.interpreter import find_python, installed_in
from passblame.environments.overlay import overlay, packages_folder
from passblame.environments.process import Shell
from tests.environments.projects import project_files, wheel, write

pytestmark = pytest.mark.usefixtures("index")


def given(*requirements, **options):
    folders = overlay(requirements, sys.executable, **options)
    return {name: found.version for name, found in installed_in(folders).items()}


def evaluate(folders, module, name):
    script = f"import {module}; print({module}.{name})"
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    return subprocess.check_output([sys.executable, "-c", script], env=variables, text=True).strip()


def test_a_pin_comes_first_on_the_path_already_compiled(index):
    wheel(index, "click", "0.1")
    (folder,) = overlay(["click==0.1"], sys.executable)
    assert list(folder.glob("click/__pycache__/*.pyc"))
    assert evaluate([folder], "click", "VERSION") == "0.1"


def test_a_warm_hit_starts_no_process(index, monkeypatch):
    wheel(index, "alpha", "1.0")
    first = overlay(["alpha>=1"], sys.executable)
    monkeypatch.setattr(subprocess, "Popen", None)
    assert overlay(["alpha>=1"], sys.executable) == first


def test_what_the_environment_has_costs_nothing(monkeypatch):
    monkeypatch.setattr(installer, "uv_program", None)
    assert given(f"NumPy=={version('numpy')}", "pytest>=1", "absent; python_version<'3'") == {}


def test_only_missing_dependencies_are_installed(index):
    wheel(index, "alpha", "1.0", "numpy>=1", "beta<2", "gamma; extra == 'more'")
    wheel(index, "beta", "1.0", "pytest", "click<0.2")
    for name, release in [("beta", "2.0"), ("gamma", "1.0"), ("numpy", "99.0"), ("click", "0.1")]:
        wheel(index, name, release)
    needed = {"alpha": "1.0", "beta": "1.0", "click": "0.1"}
    assert given("alpha==1.0") == needed
    assert given("alpha[more]") == needed | {"gamma": "1.0"}


def test_the_first_pin_wins_even_against_a_dependency(index):
    wheel(index, "framework", "1.0", "compiler==1.0")
    wheel(index, "compiler", "2.0")
    found = given("compiler==2.0", "framework==1.0", "compiler==1.0")
    assert found == {"compiler": "2.0", "framework": "1.0"}


def test_a_rebuilt_wheel_is_not_served_stale(tmp_path):
    for value in "12":
        path = wheel(tmp_path / "dist", "alpha", "1.0", files={"alpha.py": f"X = {value}"})
        os.utime(path, (0, 0))
        folders = overlay([f"dist/{path.name}"], sys.executable, folder=tmp_path)
        assert evaluate(folders, "alpha", "X") == value


def test_an_edited_project_is_built_again_and_only_then(tmp_path):
    for value in "12":
        project = write(tmp_path / "a project", project_files("alpha", f"X = {value}"))
        folders = overlay([str(project)], sys.executable)
        assert evaluate(folders, "alpha", "X") == value
        assert overlay([f"alpha @ {project.as_uri()}"], sys.executable) == folders


def test_code_behind_a_pth_file_is_found(index):
    wheel(index, "alpha", "1.0", files={"alpha.pth": "inner\n", "inner/alpha.py": "X = 3"})
    assert evaluate(overlay(["alpha==1.0"], sys.executable), "alpha", "X") == "3"


def test_racing_callers_install_once(index):
    wheel(index, "alpha", "1.0")
    said = []
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: given("alpha==1.0", progress=said.append), range(4)))
    assert found == [{"alpha": "1.0"}] * 4
    assert said == ["installing alpha==1.0"]


@pytest.mark.parametrize(
    ("requirement", "words"),
    [
        ("alpha==9", "could not install alpha==9: .*alpha"),
        ("triton=3.8.0", "is not a requirement such as"),
        ("--index-url", "is not a requirement such as"),
        ("./nowhere", "there is no file or folder"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_no_folder(requirement, words):
    with pytest.raises(SetupError, match=words):
        given(requirement)
    assert not [path for path in packages_folder().glob("*") if path.is_dir()]


def test_untrusted_builds_stay_out_of_the_shared_cache(index, tmp_path):
    wheel(index, "alpha", "1.0")
    wheel(tmp_path / "theirs", "gamma", "1.0")
    project = write(tmp_path / "project", project_files("beta", ""))
    private = Private(tmp_path / "private", Shell(os.environ | read_index(sys.prefix).variables()))
    folders = overlay(["alpha==1.0", str(project)], sys.executable, private=private)
    assert [folder.parent for folder in folders] == [packages_folder(), private.folder]
    options = [f"--find-links={tmp_path / 'theirs'}"]
    (folder,) = overlay(["gamma==1.0"], sys.executable, private=private, index_options=options)
    assert folder.parent == private.folder


def test_folders_that_nobody_uses_are_removed(index):
    wheel(index, "alpha", "1.0")
    wheel(index, "alpha", "2.0")
    (old,) = overlay(["alpha==1.0"], sys.executable)
    os.utime(old, (0, 0))
    given("alpha==2.0")
    assert not old.exists()
    assert given("alpha==1.0") == {"alpha": "1.0"}


def test_pip_s_settings_reach_uv(tmp_path, monkeypatch):
    settings = "[global]\nindex_url = https://a.invalid/simple\ncert = /a.pem\n[install]\n"
    settings += "extra-index-url =\n  https://b.invalid\n  https://c.invalid\n"
    monkeypatch.setenv("PIP_CONFIG_FILE", str(write(tmp_path, {"pip.conf": settings}) / "pip.conf"))
    monkeypatch.setenv("PIP_CERT", "/b.pem")
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
    variables = read_index(sys.prefix).variables()
    assert variables["UV_DEFAULT_INDEX"] == "https://a.invalid/simple"
    assert variables["UV_INDEX"] == "https://b.invalid https://c.invalid"
    assert variables["SSL_CERT_FILE"] == "/b.pem"


def test_a_python_is_found_by_version_or_venv():
    assert find_python("{}.{}".format(*sys.version_info), sys.executable) == sys.executable
    assert os.path.samefile(find_python(sys.prefix, ""), sys.executable)
    with pytest.raises(SetupError, match=r"Python 3\.1 is not on"):
        find_python("3.1", sys.executable)
    with pytest.raises(SetupError, match="not a working Python"):
        overlay(["alpha"], "/bin/true")
