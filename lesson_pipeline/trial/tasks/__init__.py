"""The code of a trial's tasks, and finding tasks in a repository's history."""
