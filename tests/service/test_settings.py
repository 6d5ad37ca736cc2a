"""The operator's variables."""

import dataclasses
from pathlib import Path

import pytest

from passblame.settings import Settings, SettingsError, load_settings

KEY = "-----BEGIN RSA PRIVATE KEY-----\\nabc\\n-----END RSA PRIVATE KEY-----"


def load(**variables):
    return load_settings({f"PASSBLAME_{name}": value for name, value in variables.items()})


def test_a_secret_can_come_from_a_file_as_editors_save_it(tmp_path):
    (file := tmp_path / "secret").write_bytes(b"\xef\xbb\xbfhunter2\r\n")
    settings = load(WEBHOOK_SECRET_FILE=str(file), GITHUB_TOKEN="token-1")
    assert (settings.webhook_secret, settings.secret_files) == ("hunter2", (file,))
    assert settings.serving_problems() == []
    assert "hunter2" not in repr(settings) and "token-1" not in repr(settings)


def test_an_app_needs_a_list_of_repositories():
    app = {"WEBHOOK_SECRET": "s", "GITHUB_APP_ID": "7", "GITHUB_APP_KEY": KEY}
    (problem,) = load(**app).serving_problems()
    assert "PASSBLAME_REPOSITORIES" in problem
    settings = load(**app, REPOSITORIES="Kernels/*,\n compilers/backend")
    assert settings.app_key.count("\n") == 2
    names = ["kernels/A", "compilers/backend", "compilers/backend2", "kernels2/a"]
    assert [settings.allows(name) for name in names] == [True, True, False, False]


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"GITHUB_APP_ID": "7"}, "APP_KEY_FILE"),
        ({"GITHUB_APP_ID": "7", "GITHUB_APP_KEY": "key.pem"}, "not PEM"),
        ({"GITHUB_APP_ID": "7", "GITHUB_APP_KEY": KEY, "GITHUB_TOKEN": "t"}, "not both"),
        ({"GITHUB_TOKEN_FILE": "/no/such/file"}, "GITHUB_TOKEN_FILE"),
        ({"REPOSITORIES": "kernels"}, "owner/name"),
        ({"PUBLIC_URL": "bot.example"}, "PUBLIC_URL"),
        ({"WORKERS": "1.5"}, "whole number"),
        ({"POLL_SECONDS": "nan"}, "above 0"),
        ({"RETENTION_DAYS": "0"}, "above 0"),
    ],
)
def test_a_wrong_value_is_named(variables, named):
    with pytest.raises(SettingsError, match=named):
        load(**variables)


def test_the_manual_gives_each_default():
    page = (Path(__file__).parents[2] / "docs/guides/deployment.md").read_text()
    for field in dataclasses.fields(Settings):
        if isinstance(field.default, int | float):
            assert f"| `PASSBLAME_{field.name.upper()}` | {field.default:g} |" in page
