"""Internal. What is particular to each agent that the hook runs in.

An agent is one module with the names that `interface.Agent` describes, and its entry in `NAMES`.
"""

import sys

TYPE_CHECKING = False  # As in `typing`, which is slow to import.
if TYPE_CHECKING:
    from lesson_pipeline.harness.agents.interface import Agent

NAMES = ("claude-code", "codex", "gptme")


def agent_named(name: str) -> "Agent":
    """Import that agent's module, and no other's."""
    module = f"{__name__}.{name.replace('-', '_')}"
    __import__(module)
    return sys.modules[module]
