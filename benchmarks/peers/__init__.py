"""The peers of `make bench`. Each module is a script, and runs in an environment of its own."""
