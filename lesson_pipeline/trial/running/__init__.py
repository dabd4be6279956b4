"""Doing runs: the copy, the sandbox, the score, and the loop that keeps the jobs busy."""
