"""Everything that speaks to GitHub. Only `transport` imports PyGithub."""
