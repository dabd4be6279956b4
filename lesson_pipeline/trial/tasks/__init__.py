"""A trial's tasks: `lesson-trial.toml`, and finding tasks in a repository's history."""
