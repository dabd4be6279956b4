"""Internal. The coin: a salted hash of (session, lesson), compared with the lesson's withholding rate."""

import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.policy import Policy
from lesson_pipeline.harness.holdout.planned_rates import NO_PLAN, PlannedRates, read_plan
from lesson_pipeline.harness.log_files import open_log, read_rows
from lesson_pipeline.harness.matching.index import Index
from lesson_pipeline.harness.places import SALT, Workspace, checked_rate, rates_in_settings, trial_copy

EPSILON_VARIABLE = "LESSON_DROPOUT_EPSILON"
SALT_VERSION = 1


class Coin(NamedTuple):
    """How a workspace randomizes."""

    epsilon: float
    salt: str
    policy: Policy = Policy()
    validated_core_epsilon: float = 0.0
    plan: PlannedRates = NO_PLAN
    all_off_rate: float = 0.0

    def rate(self, lesson: str, version: str | None, *, all_off: bool = False) -> float:
        """The chance that `lesson` is withheld. A promoted lesson's is the same in an all-off session as in others."""
        policy_class = self.policy.class_of(lesson)
        if all_off and policy_class is None:
            return 1.0
        if policy_class == "exempt" or not self.epsilon:
            return 0.0
        if (planned := self.plan.rate(lesson, version)) is not None:
            return planned  # For a proven lesson too: once it is rewritten, it is undecided again.
        return min(self.epsilon, self.validated_core_epsilon) if policy_class == "validated_core" else self.epsilon

    def draw(self, session_id: str, generation: int, lesson: str) -> float:
        """Uniform on 0 to 1. The lesson is withheld if this is below its rate."""
        digest = hashlib.sha256(json.dumps([self.salt, session_id, generation, lesson]).encode()).digest()
        return int.from_bytes(digest[:6]) / 2**48

    def is_all_off(self, session_id: str, generation: int) -> bool:
        return self.draw(session_id, generation, "") < self.all_off_rate  # No lesson has the empty id.


KEEP_ALL = Coin(epsilon=0.0, salt="")


def load_coin(index: Index, plan: Path | None) -> Coin:
    """Raises `ValueError` or `OSError` when the rate, the policy or the salt cannot be had."""
    if trial_copy():
        return KEEP_ALL  # A trial withholds a lesson by leaving it out of the copy.
    if index.obstacle:
        raise ValueError(index.obstacle)
    epsilon, all_off_rate = read_rates(index.workspace)
    return Coin(
        epsilon=epsilon,
        salt=_read_salt(index.workspace.root),
        policy=index.policy,
        validated_core_epsilon=index.workspace.validated_core_epsilon,
        plan=read_plan(plan) if plan else NO_PLAN,
        all_off_rate=all_off_rate,
    )


def read_rates(workspace: Workspace) -> tuple[float, float]:
    """The flat rate and the all-off rate. With the variable at 0, nothing at all is withheld. Raises `ValueError`."""
    epsilon, all_off_rate = rates_in_settings(workspace)
    if text := os.environ.get(EPSILON_VARIABLE, "").strip():
        epsilon = checked_rate(text, EPSILON_VARIABLE)
        return epsilon, all_off_rate if epsilon else 0.0
    return epsilon, all_off_rate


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
