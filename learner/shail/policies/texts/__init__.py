"""A tree as text that people can read and sign off: plain words, Python, or SQL."""
