"""The race to a good policy: shail against other libraries, in steps and in seconds."""
