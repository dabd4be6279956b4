"""What the agent reads, and which parts of it a trial varies."""
