"""The input keys that describe a session as it was set up, before any lesson's coin.

Each is declared here alone. The readers, the raw tables, the joins and the table `sessions` follow these declarations.
"""

from lesson_pipeline.weekly.tables.declaration import FLAG, NUMBER, TEXT, Column

SETUP: dict[str, Column] = {
    "model": (TEXT, "The agent's model."),
    "harness": (TEXT, "The program that ran the agent."),
    "agent": (TEXT, "Which of a team's agents it was."),
}
"""Labels that outcome rows, dropout rows and session records may have."""

DESIGN: dict[str, Column] = {
    "task": (TEXT, "Its task, as logged. No weekly estimate uses it."),
    "all_off": (FLAG, "It was drawn to get no unproven lesson at all; null if there was no such draw."),
    "all_off_rate": (NUMBER, "The chance of that."),
}
"""Its place in the experiment, which only outcome rows and dropout rows may state."""

SESSION_KEYS = SETUP | DESIGN
LABELS = tuple(name for name, (kind, _) in SESSION_KEYS.items() if kind is TEXT)
"""Those that are stored as logged, with nothing to check."""
