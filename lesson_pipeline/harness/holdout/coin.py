"""Internal. The coin: a salted hash of (session, lesson), compared with the lesson's withholding rate."""

import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.policy import Policy
from lesson_pipeline.harness.holdout.plan import NO_PLAN, Plan, read_plan
from lesson_pipeline.harness.log_files import open_log, read_rows
from lesson_pipeline.harness.matching.index import Index
from lesson_pipeline.harness.places import SALT

EPSILON_VARIABLE = "LESSON_DROPOUT_EPSILON"
DEFAULT_EPSILON = 0.2
SALT_VERSION = 1


class Coin(NamedTuple):
    """How a workspace randomizes."""

    epsilon: float
    salt: str
    policy: Policy = Policy()
    validated_core_epsilon: float = 0.0
    plan: Plan = NO_PLAN

    def rate(self, lesson: str, version: str | None) -> float:
        """The chance that `lesson` is withheld. A flat rate of 0 turns the holdout off."""
        policy_class = self.policy.class_of(lesson)
        if policy_class == "exempt" or not self.epsilon:
            return 0.0
        if (planned := self.plan.rate(lesson, version)) is not None:
            return planned  # For a proven lesson too: once it is rewritten, it is undecided again.
        return min(self.epsilon, self.validated_core_epsilon) if policy_class == "validated_core" else self.epsilon

    def draw(self, session_id: str, generation: int, lesson: str) -> float:
        """Uniform on 0 to 1. The lesson is withheld if this is below its rate."""
        digest = hashlib.sha256(json.dumps([self.salt, session_id, generation, lesson]).encode()).digest()
        return int.from_bytes(digest[:6]) / 2**48


KEEP_ALL = Coin(epsilon=0.0, salt="")


def load_coin(index: Index, plan: Path | None) -> Coin:
    """Raises `ValueError` or `OSError` when the rate, the policy or the salt cannot be had."""
    if index.obstacle:
        raise ValueError(index.obstacle)
    return Coin(
        epsilon=read_epsilon(),
        salt=_read_salt(index.workspace.root),
        policy=index.policy,
        validated_core_epsilon=index.workspace.validated_core_epsilon,
        plan=read_plan(plan) if plan else NO_PLAN,
    )


def read_epsilon() -> float:
    """The flat rate. Raises `ValueError`."""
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
