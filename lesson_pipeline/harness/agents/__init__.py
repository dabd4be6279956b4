"""Internal. What each client's files look like: its settings, its instructions and its transcripts.

A new client needs a module here with the names that `interface.Agent` describes, one in `events/` that answers it, and
its entries in `all_agents` and `match_command`.
"""

NAMES = CLAUDE_CODE, CODEX, GPTME = "claude-code", "codex", "gptme"
