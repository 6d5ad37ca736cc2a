"""The pages that the bot serves. See `docs/reference/pages.md`."""
