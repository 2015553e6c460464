"""The default solver. `docs/method.md` explains it."""
