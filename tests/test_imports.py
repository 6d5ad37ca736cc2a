from tests.harness import run_suite


def test_a_hook_waits_for_its_own_package_when_pytest_rewrites_every_file(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\npython_files = *.py\n")
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "__init__.py").write_text("from package import part\nwhole = True\n")
    (tmp_path / "package" / "part.py").write_text("")
    (tmp_path / "check.py").write_text(
        "import sys\n"
        "from passblame_runner.imports import when_imported\n"
        "seen = []\n"
        "when_imported('package', lambda: seen.append(sys.modules['package'].whole))\n"
        "import package\n"
        "def test_told_once_it_is_whole(): assert seen == [True]\n"
    )
    assert [test.outcome for test in run_suite(tmp_path, "check.py").tests] == ["passed"]
