"""`passblame serve`"""

import click

from passblame.settings import SettingsError, load_settings


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8080,
    show_default=True,
    help="0 takes a free one, which the log names.",
)
def serve(host: str, port: int) -> None:
    """Run the bot: take GitHub's webhooks at /webhook, run jobs and report on pull requests.

    \b
    PASSBLAME_WEBHOOK_SECRET        the webhook's secret
    PASSBLAME_GITHUB_TOKEN          a token, or else
    PASSBLAME_GITHUB_APP_ID         an App's id, with
    PASSBLAME_GITHUB_APP_KEY_FILE   its private key
    PASSBLAME_REPOSITORIES          whom to serve, such as my-org/*
    PASSBLAME_GITHUB_URL            for Enterprise Server
    PASSBLAME_DATABASE_URL          default: SQLite in ./passblame-data

    docs/guides/deployment.md has the rest.
    """
    try:
        settings = load_settings()
    except SettingsError as error:
        raise click.ClickException(str(error)) from None
    if problems := settings.serving_problems():
        raise click.ClickException("\n".join(problems))

    import asyncio

    from passblame.github.errors import Refused
    from passblame.store.database import DatabaseError
    from passblame.web import server

    server.log_to_stderr()
    try:
        asyncio.run(server.serve_until_signalled(server.open_service(settings), host, port))
    except (DatabaseError, Refused, OSError) as error:
        raise click.ClickException(str(error)) from None
