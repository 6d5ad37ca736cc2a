"""The pages that the bot serves. See `docs/pages.md`."""
