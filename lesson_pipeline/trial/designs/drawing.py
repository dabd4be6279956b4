"""The random part of a round. It follows from the seed and the runs' numbers, and from nothing else."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from lesson_pipeline.catalog.ids import COMPARISON
from lesson_pipeline.trial.designs.steering import Choice
from lesson_pipeline.trial.ledger.entries import RATE, Draw, Proof, Stage
from lesson_pipeline.trial.subject import TriedTask


@dataclass(frozen=True)
class Drawer:
    """Makes the draws of one round."""

    seed: int
    first_number: int

    @cached_property
    def chance(self) -> random.Random:
        """For the choice of tasks."""
        return random.Random(f"{self.seed} {self.first_number}")

    def with_coins(
        self, tasks: Iterable[Choice], lessons: Sequence[str], stage: Stage = "screen", proof: int | None = None
    ) -> list[Draw]:
        """A run of each task, with a coin for each lesson."""
        draws = []
        for number, (task, share) in enumerate(tasks, self.first_number):
            coins = {lesson: self._is_kept(number, lesson) for lesson in lessons}
            draws.append(Draw(number=number, task=task, coins=coins, stage=stage, share=share, proof=proof))
        return draws

    def bare(self, tasks: Sequence[TriedTask], n: int, lessons: Sequence[str]) -> list[Draw]:
        """Runs with none of the lessons, spread evenly over the tasks."""
        order, coins = self.chance.sample(tasks, len(tasks)), dict.fromkeys(lessons, False)
        return [
            Draw(number=self.first_number + place, task=order[place % len(order)].id, coins=coins, stage="bare")
            for place in range(n)
        ]

    def pairs(self, proof: Proof, tasks: Sequence[TriedTask], places: range, horizon: int) -> list[Draw]:
        """Each task is drawn uniformly and with replacement, as the bound needs. A coin orders its two runs."""
        draws: list[Draw] = []
        for pair in places:
            number = self.first_number + len(draws)
            task, is_after = random.Random(f"{self.seed} {number}").choice(tasks), self._is_kept(number, COMPARISON)
            for offset, side in enumerate((is_after, not is_after)):
                coins = dict.fromkeys(proof.cut, not side) or {COMPARISON: side}
                draws.append(
                    Draw(
                        number=number + offset,
                        task=task.id,
                        coins=coins,
                        stage="pair",
                        share=1 / len(tasks),
                        proof=proof.first_run,
                        pair=pair,
                        horizon=horizon,
                    )
                )
        return draws

    def _is_kept(self, number: int, lesson: str) -> bool:
        return random.Random(f"{self.seed} {number} {lesson}").random() >= RATE
