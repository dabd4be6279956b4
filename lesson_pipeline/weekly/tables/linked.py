"""Tables that say who is who and what happened, and where the data went."""

from lesson_pipeline.weekly.tables.declaration import DATE, FLAG, INTEGER, LABEL, NUMBER, TEXT, TEXTS, TIME, table
from lesson_pipeline.weekly.tables.keys import SESSION_KEYS

REWARD = "reward"
"""The metric that every source has."""
UNKNOWN = "unknown"
"""The category of a session that has none, and the version of a text that nothing shows."""

_PAIR = {
    "session_key": (LABEL, "The session."),
    "week": (DATE, "The session's week."),
    "lesson": (LABEL, "The lesson's id."),
}

LEFT_OUT_GRADES = table(
    "left_out_grades",
    "Grades that are not analysed, because some of their values are off the scale that they are taken to have.",
    metric=(TEXT, "The grade's name."),
    n_values=(INTEGER, "Its values in the logs."),
    n_off_scale=(INTEGER, "Those that are off the scale; for an amount, below 0 or not finite."),
    lowest=(NUMBER, "Its lowest value, as logged."),
    highest=(NUMBER, "Its highest."),
)
QUARANTINE = table(
    "quarantine",
    "Lines that could not be read, each with its place and the reason. Their text may be private, so it is left out.",
    file=(TEXT, "The file, relative to the source folder."),
    line=(INTEGER, "The line, from 1."),
    reason=(TEXT, "What is wrong with it."),
    log=(TEXT, "The kind of log."),
)
NOTES = table(
    "notes",
    "What a reader should know about the inputs: absent logs, files that have gone, keys that are not read.",
    note=(TEXT, "One remark, with what it costs or what to do."),
    setting=(TEXT, "The TOML to add to the settings, if that is all it takes."),
)
LESSONS = table(
    "lessons",
    "Every lesson that has a file or occurs in a log, under one id.",
    lesson=(TEXT, "Its path below the lessons folder without `.md`, or `skills/<folder>`."),
    title=(TEXT, "From its file, else from the logs."),
    file=(TEXT, "Its file, if there is one."),
    status=(TEXT, "From its file; only `active` lessons are injected."),
    is_ghost=(FLAG, "It is in the logs, but its file is gone."),
    graduated_to=(TEXT, "The always-loaded file that the settings give for it; for a ghost, else one that names it."),
    policy=(TEXT, "`exempt` or `validated_core`, from the manifest."),
    keywords=(TEXTS, "The keywords in its file."),
    target_grade=(TEXT, "The metric that it is judged on."),
    confound_note=(TEXT, "Its author's reason to distrust its observational delta."),
    spellings=(TEXTS, "How the logs spell it."),
    problem=(TEXT, "What is wrong with its file, or why its name is ambiguous."),
    version=(TEXT, "The version of the text in its file, else the last one logged."),
    tokens=(INTEGER, "An estimate of that text's size."),
    body=(TEXT, "The text in its file, without the front matter."),
    checksum=(TEXT, "A hash of its file's whole text, by which `apply` knows that it has not changed."),
    session_categories=(TEXTS, "If there are any, it only matches in sessions of these categories."),
    first_seen=(
        TIME,
        "When its file or first log row appeared, in UTC. For the oldest files, the first session at the latest.",
    ),
)
LESSON_VERSIONS = table(
    "lesson_versions",
    "The texts that each lesson has had: a row for each stretch of one text, in time order. The last is today's.",
    lesson=(TEXT, "The lesson's id."),
    version=(TEXT, "A hash of the text, or the name that the logs give it, or `unknown`. A restored text repeats it."),
    since=(TIME, "From when the text is known to have been in use, in UTC. The first also stands for earlier times."),
    until=(TIME, "Up to when it is known to have been in use; null for today's. Pairs in a gap have no version."),
    certain_from=(
        TIME,
        "If a clone cannot show when the text came into use: up to when pairs need a logged version to count for it.",
    ),
    tokens=(INTEGER, "An estimate of its size."),
    same_as=(TEXTS, "The versions that the settings declare the same, and that count as this one."),
    source=(TEXT, "What first showed it: `log`, `git`, or `run` for a run's look at the file. Null if nothing did."),
    is_alongside=(FLAG, "Only some sessions had it, while another text was in use. These rows precede the last."),
    body=(TEXT, "The text, if git or a run has shown it and `lessons` does not have it."),
)
LESSON_EDITS = table(
    "lesson_edits",
    "What was done to each lesson since the first session.",
    lesson=(TEXT, "The lesson's id today."),
    at=(TIME, "From when the edit is known to have been in effect, in UTC."),
    kind=(TEXT, "`rewrite`, `keywords`, `rename`, `archival` or `promotion`."),
    before=(TEXT, "The earlier version, keywords (one a line), id, status or policy."),
    after=(
        TEXT,
        "The later one. A deleted file's status is `deleted`; a promotion is to `validated_core` or `graduated`.",
    ),
    commit=(TEXT, "The latest commit that has the earlier text or keywords, if git has one."),
)
HISTORY_PROBLEMS = table(
    "history_problems",
    "What keeps the lessons' past from being known: git's errors, and declarations that have no effect.",
    problem=(TEXT, "One problem, with what to do."),
)
SESSIONS = table(
    "sessions",
    "Instrumented sessions, joined across logs and matched to a category.",
    session_key=(TEXT, "Unique and stable: the id and a time, since ids repeat."),
    session_id=(TEXT, "The record's id, else the log's."),
    week=(DATE, "The Monday of the week in which it ended."),
    ended_at=(TIME, "When it ended, in UTC."),
    category=(TEXT, "The inferred category, else the planned one, else `unknown`."),
    planned_category=(TEXT, "The category chosen before it began."),
    **SESSION_KEYS,
    trigger=(TEXT, "What started it."),
    judge=(TEXT, "The judge's model, backend and version."),
    match_method=(TEXT, "How it joined a session record: `id`, `time` or `none`."),
    reward=(NUMBER, "Its reward on 0 to 1; null if missing."),
    reward_source=(TEXT, "`record` or `pair_log`, which includes the one-file format."),
    other_reward=(NUMBER, "The reward that was not preferred, where it has two."),
    logged_epsilon=(NUMBER, "The highest withholding rate that its logs claim."),
    transcript=(TEXT, "Where its transcript is, as logged."),
)
CATEGORY_MATCH = table(
    "category_match",
    "Category matching: each session's category, the log that gave it, and how the session joined its record.",
    session_key=(TEXT, "The session."),
    category=(TEXT, "As in `sessions`."),
    category_source=(
        LABEL,
        "The first that has one: a record's inferred category (`record`), its planned one (`record_plan`), an "
        "outcome row (`outcome`), or the dropout log (`dropout`). Null if none has.",
    ),
    match_method=(LABEL, "How it joined a session record: `id`, `time` or `none`."),
)
SESSION_PROBLEMS = table(
    "session_problems",
    "Sessions that would mislead the analysis. Those that are left out are in no other table.",
    problem=(TEXT, "`stray_time`, `never_answered`, `no_hook_log` or `shared_id`."),
    session_id=(TEXT, "The record's id, else the log's."),
    ended_at=(TIME, "When it ended, in UTC."),
    file=(TEXT, "The file that holds its record or its outcome."),
    detail=(TEXT, "The stray date, the `failure_reason`, or what shares the id."),
    is_left_out=(FLAG, "It is not in `sessions`."),
)
GRADES = table(
    "grades",
    "Each session's value of each metric. A missing value has no row.",
    session_key=(LABEL, "The session."),
    metric=(TEXT, "`reward`, or a grade."),
    value=(NUMBER, "A score on 0 to 1, or an amount in its own unit."),
    is_one_of_several=(FLAG, "It is the last of an amount's differing values, and no setting says how they combine."),
)
EXPOSURES = table(
    "exposures",
    "Lessons that were delivered, once per session.",
    **_PAIR,
    trigger_acc=(NUMBER, "The recorded trigger accuracy, else salience."),
    matched_by=(LABEL, "What matched when it was first injected, one item a line."),
    tokens=(INTEGER, "An estimate of the size of the text delivered."),
)
ASSIGNMENTS = table(
    "assignments",
    "Each (session, lesson) pair that met the coin, with the arm of its first flip.",
    **_PAIR,
    arm=(LABEL, "`kept` or `withheld`; null if the order of its flips is unknown."),
    epsilon=(NUMBER, "The chance of being withheld at that flip."),
    delivered=(FLAG, "It reached the session at some point."),
    left_out=(
        LABEL,
        "Why it is in neither arm of the estimates: `all_off`, `not_randomized`, `already_delivered`, "
        "`holdout_off`, `before_holdout_since`, `kept_arm_unlogged` or `order_unknown`. Null if it counts.",
    ),
    version=(LABEL, "The lesson's version at that flip; `unknown` if nothing shows which it was."),
)
START_MATCHES = table(
    "start_matches", "Lessons that matched at a session's first event, before any coin, kept or not.", **_PAIR
)
FUNNEL = table(
    "funnel",
    "Where the data went. The steps under one parent add up to it.",
    step=(TEXT, "The step's name."),
    parent=(TEXT, "The step that it is a part of; null for a total."),
    count=(INTEGER, "Lines, sessions or pairs."),
    description=(TEXT, "What is counted."),
)
CHECK_RESULTS = table(
    "check_results",
    "The asset checks of the run that published this file.",
    name=(TEXT, "The check."),
    passed=(FLAG, "Whether it passed."),
    severity=(TEXT, "`error` blocks a run; `warn` does not."),
    detail=(TEXT, "What it found, and what to do."),
    holds_back=(TEXTS, "The verdicts that are held back because it failed."),
    is_note=(FLAG, "It did not pass, but there is nothing to mend, as when only more sessions would help."),
    title=(TEXT, "What it means if it fails, in a few words."),
    gravity=(TEXT, "What a failure does: `block` the run, cast `doubt` on the advice, or earn a `remark`."),
)
PUBLISHED_RESULTS = table(
    "results", "The run that published this file.", document=(TEXT, "The same JSON text as `results.json`.")
)
