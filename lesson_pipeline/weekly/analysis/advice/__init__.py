"""What to do: verdicts, the prune list, the plan of rates, and what became of the user's changes."""
