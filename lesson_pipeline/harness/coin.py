"""Internal. The coin: a salted hash of (session, lesson), compared with the lesson's withholding rate."""

import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.ids import name_of
from lesson_pipeline.harness.index import Index
from lesson_pipeline.harness.storage import open_log, read_rows
from lesson_pipeline.harness.workspace import SALT

EPSILON_VARIABLE = "LESSON_DROPOUT_EPSILON"
DEFAULT_EPSILON = 0.2
MAX_EPSILON_BY_CLASS = {"exempt": 0.0, "validated_core": 0.05}
SALT_VERSION = 1


class Coin(NamedTuple):
    """How a workspace randomizes."""

    epsilon: float
    salt: str
    policy: dict[str, list[str]]

    def rate(self, lesson: str) -> float:
        """The chance that `lesson` is withheld. A bare name in the policy covers every lesson of that name."""
        limits = [
            MAX_EPSILON_BY_CLASS[policy_class]
            for policy_class, members in self.policy.items()
            if lesson in members or name_of(lesson) in members
        ]
        return min([self.epsilon, *limits])

    def keeps(self, session_id: str, generation: int, lesson: str) -> bool:
        digest = hashlib.sha256(json.dumps([self.salt, session_id, generation, lesson]).encode()).digest()
        return int.from_bytes(digest[:6]) / 2**48 >= self.rate(lesson)


KEEP_ALL = Coin(epsilon=0.0, salt="", policy={})


def load_coin(index: Index) -> Coin:
    """Raises `ValueError` or `OSError` when the rate, the policy or the salt cannot be had."""
    if index.policy_problem:
        raise ValueError(index.policy_problem)
    return Coin(_read_epsilon(), _read_salt(index.workspace), index.policy)


def _read_epsilon() -> float:
    text = os.environ.get(EPSILON_VARIABLE, "").strip()
    problem = f"{EPSILON_VARIABLE} must be a number from 0 to 1, not {text!r}"
    try:
        epsilon = float(text or DEFAULT_EPSILON)
    except ValueError:
        raise ValueError(problem) from None
    if not 0 <= epsilon <= 1:
        raise ValueError(problem)
    return epsilon


def _read_salt(workspace: Path) -> str:
    """A lost salt is simply replaced: pairs that already have an arm keep it through the dropout log."""
    path = workspace / SALT
    if salt := _stored_salt(path):
        return salt
    with open_log(path) as log:
        if not (salt := _stored_salt(path)):  # Another process may have won the race for the lock.
            salt = os.urandom(16).hex()
            log.append({"version": SALT_VERSION, "salt": salt})
    return salt


def _stored_salt(path: Path) -> str | None:
    salts = (row.get("salt") for row in read_rows(path) if row.get("version") == SALT_VERSION)
    return next((salt for salt in salts if salt and isinstance(salt, str)), None)
