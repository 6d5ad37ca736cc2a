"""The report as HTML: for the pages that the bot serves, and as one file."""
