"""The process that runs tests: the pytest plugin, scripts, and running failed tests again."""
