"""What is said of one lesson, or of the one coin of a comparison: its badge, its reason and its next step."""

from typing import NamedTuple

from lesson_pipeline.core.wording import counted
from lesson_pipeline.page import effects
from lesson_pipeline.page.effect_words import metric_label, noun, range_words
from lesson_pipeline.trial.analysis.findings import Effect
from lesson_pipeline.trial.analysis.result import Category, LessonResult, Ruling
from lesson_pipeline.trial.report import phrases
from lesson_pipeline.trial.report.about import Report
from lesson_pipeline.trial.report.phrases import Arms, names


class Kind(NamedTuple):
    """A category of lessons, as it is shown."""

    label: str
    tone: str
    of_one: str
    of_many: str


KINDS: dict[Category, Kind] = {
    "harms": Kind("Harms", "hurts", "harms", "harm"),
    "mixed": Kind("Helps and harms", "warn", "both helps and harms", "both help and harm"),
    "costs": Kind("Makes runs costlier", "warn", "makes runs costlier", "make runs costlier"),
    "helps": Kind("Helps", "helps", "helps", "help"),
    "changes_behaviour": Kind("Changes behaviour", "note", "changes what the agent does", "change what the agent does"),
    "obeyed_anyway": Kind("Obeyed anyway", "", "is obeyed anyway", "are obeyed anyway"),
    "ignored": Kind("Ignored", "warn", "is ignored", "are ignored"),
    "unknown": Kind("Unknown", "", "is unknown", "are unknown"),
    "not_varied": Kind("Not varied", "", "is not varied", "are not varied"),
}
"""The most urgent first."""

_MOST_BEHAVIOURS = 3
_HELD_FOR_A_FINDING = ("helps", "needed", "changes_behaviour")
_NO_ANSWER: dict[Ruling, str] = {
    "outdated": "The runs were made under other conditions, so they say nothing about it.",
    "nothing_passed": "No run has passed, so there is nothing to compare.",
    "unhealthy": "A check of the trial has failed, so its scores cannot be trusted.",
    "broken_coin": "It was not withheld at the stated rate, so its scores cannot be trusted.",
    "inverted": "The grade that it is judged on looks upside down, so any verdict could be backwards.",
    "no_grades": "None of its runs has the grade that it is judged on.",
    "new_text": "Its text is new, and no run has tried it yet.",
    "missing_unevenly": "Scores are missing more often in one arm than in the other, so the rest cannot be trusted.",
    "lost_unevenly": "Attempts end with no score more often in one arm, so the scores cannot be trusted.",
    "hurts_if_graded": "The runs that have a score show harm, but that reverses if the others count as failures.",
    "only_if_graded": "The runs that have a score show a gain, but not if the others count as failures.",
}
_A_LEAD = (
    "Prove that it can go, with `--slim` or `--against`, before you delete it: these runs lacked other lessons too."
)
_NEXT_STEPS: dict[Ruling, str] = {
    "cut": "Remove it with the rest of the proved cut.",
    **dict.fromkeys(("hurts", "hurts_on_tasks", "worsens_a_score"), _A_LEAD),
    "mixed": "Reword it so that it applies only where it helps, and compare with `--against`.",
    "costs": "Decide whether it is worth that, or reword it and compare with `--against`.",
    **dict.fromkeys(("hurts_if_graded", "only_if_graded", "missing_unevenly", "no_grades"), "Grade every run."),
    "lost_unevenly": "Read the attempts that got no score, and mend their cause.",
    **dict.fromkeys(("outdated", "nothing_passed", "unhealthy", "broken_coin", "inverted"), "See the failed checks."),
    **dict.fromkeys(("helps", "helps_on_tasks", "helps_elsewhere", "needed", "not_varied"), "Leave it as it is."),
}
_AFTER_A_CHECK: dict[Category, str] = {
    "obeyed_anyway": "See whether it can go, with `--slim`.",
    "ignored": "Reword it and compare with `--against`, or see whether it can go, with `--slim`.",
}
_LEARN_MORE = "Leave it as it is. To learn more, add tasks that need it, or continue the trial with more runs."


def arms_of(report: Report) -> Arms:
    return phrases.EDIT if report.result.comparison else phrases.LESSON


def average(lesson: LessonResult, report: Report) -> effects.Effect | None:
    """Its average effect on the metric that it is judged on."""
    return phrases.drawn(lesson.effect, report.result.metrics[lesson.metric])


def next_step(lesson: LessonResult) -> str:
    return _NEXT_STEPS.get(lesson.ruling) or _AFTER_A_CHECK.get(lesson.category, _LEARN_MORE)


def reason(lesson: LessonResult, report: Report) -> str:
    """All that is said of it, as one paragraph."""
    return " ".join(filter(None, [fate(lesson, report), *evidence(lesson, report)]))


def in_short(lesson: LessonResult, report: Report) -> list[str]:
    """In a slim: its fate, and the findings that its reason to stay does not already give."""
    held = report.held.get(lesson.lesson.lesson)
    is_told = held and held.kind in _HELD_FOR_A_FINDING and lesson.category not in ("harms", "mixed", "costs")
    return list(filter(None, [fate(lesson, report), *(() if is_told else findings(lesson, report))]))


def fate(lesson: LessonResult, report: Report) -> str | None:
    """In a slim, whether it goes or stays. Otherwise, why it is not varied."""
    slim, name = report.result.slim, lesson.lesson.lesson
    if slim and name in slim.cut:
        if slim.is_proved:
            return (
                "The runs found no use for it, and it is part of the proved cut."
                if lesson.category == "unknown"
                else "It is part of the proved cut."
            )
        return "It is part of a proposed cut, which is not proved, so it stays for now."
    if held := report.held.get(name):
        return f"It stays because {held.reason}."
    return f"It is not varied, because {lesson.lesson.stays_because}." if lesson.ruling == "not_varied" else None


def evidence(lesson: LessonResult, report: Report) -> list[str]:
    """What its coin shows, the findings first."""
    found, scores = findings(lesson, report), _scores(lesson, report)
    dismissed = f"You have dismissed this advice: {phrases.sentence(lesson.dismissed)}" if lesson.dismissed else None
    lacking = None
    if lesson.lacking_tasks:
        tasks = counted(len(lesson.lacking_tasks), "task")
        lacking = f"It names paths that {tasks} lacked, so those do not count against it."
    if lesson.n_flipped and lesson.metric != lesson.lesson.target_grade:
        target = phrases.code(lesson.lesson.target_grade)
        found.append(f"It is judged on the reward, because no run has a score named {target}, which is its target.")
    said = [scores, *found] if lesson.ruling in _NO_ANSWER else [*found, scores]
    return list(filter(None, [*said, *mishaps(lesson, arms_of(report), only_uneven=True), lacking, dismissed]))


def findings(lesson: LessonResult, report: Report) -> list[str]:
    """What it is shown to do: to scores and amounts, to what the agent does, and to its rules' checks."""
    arms = arms_of(report)
    metrics = dict.fromkeys((lesson.metric, *lesson.costs, *lesson.gains))
    shown = [lesson.effects[name] for name in metrics]
    return [
        *(text for effect in shown for text in _shown(effect, effect.metric in lesson.costs, report)),
        *(phrases.obedience_words(each, arms) for each in lesson.rules),
        *(phrases.behaviour_words(each, arms) for each in lesson.behaviours[:_MOST_BEHAVIOURS]),
    ]


def small_print(lesson: LessonResult, report: Report) -> list[str]:
    """What only the page has room for: its other behaviours, metrics and texts, and its mishaps by arm."""
    arms, metrics = arms_of(report), report.result.metrics
    others = [(metric_label(metrics[name]), each) for name, each in lesson.effects.items() if name != lesson.metric]
    others += [(f"Its earlier text {version}", each[lesson.metric]) for version, each in lesson.earlier_texts.items()]
    return [
        *(phrases.behaviour_words(each, arms) for each in lesson.behaviours[_MOST_BEHAVIOURS:]),
        *(
            f"{label}: {phrases.average_words(each, metrics[each.metric], arms)}"
            for label, each in others
            if lesson.n_flipped
        ),
        *mishaps(lesson, arms, only_uneven=False),
    ]


def mishaps(lesson: LessonResult, arms: Arms, *, only_uneven: bool) -> list[str]:
    """Its lost attempts and its put-back files, by arm."""
    kinds = (
        (lesson.lost, "There was no score for", "attempt"),
        (lesson.put_back, "The agent changed a protected file in", "run"),
    )
    return [
        f"{lead} {phrases.by_arm_words(counts, unit, arms)}." + " That is more than chance." * counts.follows_coin
        for counts, lead, unit in kinds
        if counts.follows_coin or (not only_uneven and counts.kept + counts.withheld)
    ]


def _shown(effect: Effect, is_cost: bool, report: Report) -> list[str]:
    """Nothing unless it is shown to help or to harm on this metric."""
    metric, said = report.result.metrics[effect.metric], []
    size, levels = phrases.drawn(effect, metric), phrases.levels(effect, metric)
    if size and size.is_strong and (effect.helps or effect.harms or is_cost):
        said.append(f"It {size.words}{f': {arms_of(report).both(*levels)}' if levels else ''}.")
    elif is_cost and not effect.harms:
        said.append(f"It makes {noun(metric)} much worse in a few extreme runs.")
    helps, harms = (
        ("helps", "harms") if metric == report.reward else (f"improves {noun(metric)}", f"worsens {noun(metric)}")
    )
    sides = (
        (helps, "helps", effect.helps, effect.helps_on, effect.likely_helps_on),
        (harms, "hurts", effect.harms, effect.harms_on, effect.likely_harms_on),
    )
    for verb, tone, is_shown, tasks, likely in sides:
        if is_shown and tasks:
            said.append(f"It {verb} on {counted(len(tasks), 'task')}: {names(tasks)}.")
        elif is_shown and not (size and size.tone == tone):
            said.append(f"It {verb} on at least one task{f', most likely {names(likely)}' if likely else ''}.")
    return said


def _scores(lesson: LessonResult, report: Report) -> str | None:
    """How far its scores can be relied on; or, with no finding, what they leave open."""
    if lesson.ruling in _NO_ANSWER:
        return _NO_ANSWER[lesson.ruling]
    if lesson.ruling == "not_varied":
        return None
    effect, size = lesson.effect, average(lesson, report)
    if size is None:
        metric = report.result.metrics[lesson.metric]
        return f"{metric_label(metric)}: {phrases.average_words(effect, metric, arms_of(report))}"
    if size.standing not in ("unsure", "early_sign"):
        return size.strength
    span = f"{range_words(size.metric, size.low, size.high)}, from {size.sample}"
    if effect.helps or effect.harms:
        return f"Averaged over all the tasks, its effect on {noun(size.metric)} is {span}."
    if size.standing == "early_sign":
        return f"There is an early sign, which may be chance, that it {size.words}. Its effect is {span}."
    return f"No effect on {noun(size.metric)} is shown: it lies {span}."
