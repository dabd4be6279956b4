"""Internal. Putting the hook and a project's rules in place, and taking them out again."""
