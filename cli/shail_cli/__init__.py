"""The `shail` command: the only place that parses flags and prints."""
