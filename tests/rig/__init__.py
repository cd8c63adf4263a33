"""Real servers for tests, and the stand-in GPU."""
