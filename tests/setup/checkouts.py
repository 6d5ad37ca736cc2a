import subprocess

from click.testing import CliRunner

from passblame.cli import passblame

COMMIT = "1a" * 20
PIN = ["--git-url", "https://example.com/tools/passblame.git", "--commit", COMMIT]


def checkout(folder, remote="git@github.com:kernels/attention.git"):
    (folder / "tests").mkdir(parents=True)
    subprocess.run(["git", "init", "--quiet", folder], check=True)
    if remote:
        subprocess.run(["git", "-C", folder, "remote", "add", "origin", remote], check=True)
    return folder


def call(*arguments, env=None):
    """The exit code, and the output or the error."""
    result = CliRunner().invoke(passblame, [*map(str, arguments)], env=env, standalone_mode=False)
    if result.exception:
        return 2, result.exception.format_message()
    return result.return_value or 0, result.output
