"""Internal. What is particular to each agent that the hook runs in."""
