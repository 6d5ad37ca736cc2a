"""A confined job's config cannot open the machine to its repository."""

import pytest

from passblame.environments import SetupError
from passblame.environments.index import Index, without_passwords
from passblame.environments.named_paths import check_package, check_python


def test_a_package_is_a_wheel_or_lies_where_the_machine_offers_packages(tmp_path):
    for name in ("a.whl", "backup.tar.gz", "data/a.whl", "offered/triton/setup.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link.whl").symlink_to("backup.tar.gz")
    machine = Index({"find-links": str(tmp_path / "offered")}), [tmp_path / "data"]
    for name in ("a.whl", "offered/triton"):
        check_package(tmp_path / name, *machine)
    for name in (".", "backup.tar.gz", "link.whl", "data/a.whl", "offered/.."):
        with pytest.raises(SetupError, match="may not read"):
            check_package(tmp_path / name, *machine)


def test_python_is_none_that_a_job_may_have_written(tmp_path):
    venv = tmp_path / "passblame-a1b2c3d4" / "head" / "venv"
    venv.mkdir(parents=True)
    (venv / "python").symlink_to("/usr/bin/python3")
    (tmp_path / "link").symlink_to(venv)
    check_python("/usr/bin/python3")
    for path in (venv / "python", tmp_path / "link/python", "/dev/shm/x", "/proc/1/cwd/x"):
        with pytest.raises(SetupError, match="a job can write"):
            check_python(str(path))


@pytest.mark.parametrize("scheme", ["", "http://"])
def test_a_proxy_loses_its_password(scheme):
    assert without_passwords(f"{scheme}user:secret@127.0.0.1:9") == f"{scheme}127.0.0.1:9"
