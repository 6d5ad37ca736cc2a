"""The pages that the bot serves, and the report as one HTML file. See `docs/pages.md`."""
