"""The HTML views: the pages that the bot serves, and the report as one file. See `docs/pages.md`."""
