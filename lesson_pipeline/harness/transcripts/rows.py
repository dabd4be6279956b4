"""Internal. The parts of a transcript's row. The formats are no promised interface, so any part may be missing."""

from lesson_pipeline.harness.log_files import Row, text_in


def time_of(row: Row) -> float | None:
    from datetime import datetime  # An agent's module imports this one, and `match` reads no time.

    try:
        return datetime.fromisoformat(row["timestamp"]).timestamp()
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def amount_of(value: object) -> float | None:
    return value if isinstance(value, int | float) and 0 <= value < float("inf") else None


def blocks_of(content: object) -> list[Row]:
    """Content as a list of blocks, which it need not be written as."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []


def text_of(content: object) -> str:
    return "\n".join(text_in(block, "text") for block in blocks_of(content) if "text" in block)
