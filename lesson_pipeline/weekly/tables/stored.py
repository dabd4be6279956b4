"""The durable tables. Changing one changes the format version: see `store/migrations.py`."""

from lesson_pipeline.weekly.tables.declaration import DATE, FLAG, INTEGER, LABEL, NUMBER, TEXT, TEXTS, TIME, table
from lesson_pipeline.weekly.tables.keys import SESSION_KEYS, SETUP

_ORIGIN = {
    "row_id": (INTEGER, "Identifies the row among all raw rows."),
    "file_id": (INTEGER, "Its file in `raw_files`."),
    "line": (INTEGER, "The line on which it starts."),
    "digest": (INTEGER, "A hash of its text: identical rows share it."),
    "session_id": (LABEL, "The id as logged."),
    "ts": (NUMBER, "Its time, in epoch seconds."),
}
_PARENT = (INTEGER, "The raw row that lists it.")
_PATH = (LABEL, "The lesson as the log spells it.")
_TITLE = (LABEL, "The lesson's title as logged.")
_RATE = (NUMBER, "The chance of being withheld.")
_TEXT_SEEN = {
    "version": (LABEL, "The version of the lesson's text, as logged."),
    "tokens": (INTEGER, "Its size, as logged."),
}
_REWARD = {
    "reward": (NUMBER, "The reward as logged."),
    "reward_low": (NUMBER, "The lower end of the scale that it was read under."),
    "reward_high": (NUMBER, "The upper end."),
}
_GRADE = {
    "row_id": _PARENT,
    "metric": (TEXT, "The grade's name."),
    "value": (NUMBER, "The grade as logged."),
    "low": (NUMBER, "The lower end of the scale that it was read under; null for an amount."),
    "high": (NUMBER, "The upper end."),
}
_TRANSCRIPT = "Where the session's transcript is."

RAW_FILES = table(
    "raw_files",
    "Every log file that was ever read, and how far.",
    file_id=(INTEGER, "Identifies the file."),
    log=(TEXT, "The kind of log."),
    file=(TEXT, "Its path, relative to the source folder if inside it."),
    is_missing=(FLAG, "The file has gone, or these rows were pruned from it; they stay."),
    stamp=(TEXT, "Size and change times when it was read; null if it must be looked at again."),
    size=(INTEGER, "Bytes read."),
    checksum=(TEXT, "A hash of those bytes; null if they must be parsed again."),
    resume_offset=(INTEGER, "The character at which to go on if the file only grows."),
    resume_line=(INTEGER, "The line at that character."),
    batch=(INTEGER, "For a missing file, numbers the run that found its rows gone; 0 for a run of format 1."),
)
RAW_OUTCOMES = table(
    "raw_outcomes",
    "Rows of the one-file format and of the pair log.",
    **_ORIGIN,
    **_REWARD,
    category=(TEXT, "The planned category."),
    **SESSION_KEYS,
    epsilon=_RATE,
    lists=(LABEL, "Which lists of lessons the row has, even empty, separated by spaces."),
    transcript_path=(TEXT, _TRANSCRIPT),
    inherited=(TEXTS, "The keys that its text lacks, and whose values come from the version that it replaced."),
    is_outdated=(FLAG, "A newer export has other rows for its session, whose values win over this one's."),
    other_cells=(INTEGER, "Where rows are added up: a hash of the cells that tell traces apart, such as an id."),
)
RAW_OUTCOME_LESSONS = table(
    "raw_outcome_lessons",
    "The lessons that those rows list.",
    row_id=_PARENT,
    list=(LABEL, "`lessons`, `withheld`, `delivered_anyway` or `matched_at_start`."),
    path=_PATH,
    epsilon=_RATE,
    trigger_acc=(NUMBER, "The recorded trigger accuracy, else salience."),
    **_TEXT_SEEN,
)
RAW_OUTCOME_GRADES = table("raw_outcome_grades", "The grades in those rows.", **_GRADE)
RAW_RECORDS = table(
    "raw_records",
    "Session records, live and archived.",
    **_ORIGIN,
    is_placeholder=(FLAG, "The time is a made-up noon."),
    cc_session_uuid=(TEXT, "Another id of the session."),
    session_label=(TEXT, "Another id of the session."),
    trajectory_path=(TEXT, "Where its transcript is."),
    **_REWARD,
    category=(TEXT, "The category inferred afterwards."),
    recommended_category=(TEXT, "The planned category."),
    **SETUP,
    trigger=(TEXT, "What started the session."),
    judge=(TEXT, "The judge's model, backend and version."),
    duplicate_of=(TEXT, "The id of the record that this one repeats."),
    workers=(TEXTS, "A controller's `child_session_ids`."),
    failure_reason=(TEXT, "Why the session failed, as logged."),
    attempt_kind=(LABEL, "`infra_retry` for an attempt that the recorder says to leave out."),
    token_count=(NUMBER, "The tokens that it used."),
)
RAW_RECORD_LESSONS = table(
    "raw_record_lessons", "The `lesson_events` of records.", row_id=_PARENT, path=_PATH, **_TEXT_SEEN
)
RAW_RECORD_GRADES = table("raw_record_grades", "The grades of records.", **_GRADE)
RAW_DROPOUT = table(
    "raw_dropout",
    "Dropout log rows: one for each time the matcher ran.",
    **_ORIGIN,
    epsilon=_RATE,
    lists_kept=(FLAG, "The row has a `matched` list, even an empty one."),
    category=(LABEL, "The planned category."),
    **{name: (LABEL if kind is TEXT else kind, description) for name, (kind, description) in SESSION_KEYS.items()},
    transcript_path=(LABEL, _TRANSCRIPT),
)
RAW_DROPOUT_LESSONS = table(
    "raw_dropout_lessons",
    "The coin flips in those rows.",
    row_id=_PARENT,
    is_kept=(FLAG, "Listed under `matched`, not `withheld`."),
    path=_PATH,
    title=_TITLE,
    epsilon=(NUMBER, "`effective_epsilon`."),
    **_TEXT_SEEN,
)
RAW_INJECTIONS = table("raw_injections", "Injection log rows.", **_ORIGIN)
RAW_INJECTION_LESSONS = table(
    "raw_injection_lessons",
    "The lessons injected in those rows.",
    row_id=_PARENT,
    path=_PATH,
    title=_TITLE,
    matched_by=(LABEL, "What matched, one item a line."),
    **_TEXT_SEEN,
)
RAW_TRANSCRIPTS = table(
    "raw_transcripts",
    "Messages of gptme transcripts, without their text.",
    **_ORIGIN | {"session_id": (LABEL, "The transcript's folder, as records spell it.")},
)
RAW_TRANSCRIPT_LESSONS = table(
    "raw_transcript_lessons", "The lessons injected in those messages.", row_id=_PARENT, path=_PATH
)
RAW_QUARANTINE = table(
    "raw_quarantine",
    "Lines that could not be read.",
    **_ORIGIN | {"session_id": (LABEL, "For a hook log, the session that the line seems to belong to.")},
    reason=(TEXT, "What is wrong with it."),
    raw=(TEXT, "Its text."),
)
FORGOTTEN_ROWS = table(
    "forgotten_rows", "Rows that were forgotten while still in a log, and are skipped there.", digest=_ORIGIN["digest"]
)
PENDING_NOTES = table(
    "pending_notes", "Notes that no report has shown yet.", note=(TEXT, "What happened to some rows.")
)

FILE_HISTORY = table(
    "file_history",
    "What the lessons' files were like, at each commit and as runs saw them. Times are in epoch seconds.",
    position=(INTEGER, "The order in which the rows were made."),
    lesson=(TEXT, "Its id at the time. For a promotion, as the manifest or the settings spell it."),
    source=(
        TEXT,
        "`run`; `git` for a commit; `checkout` for another that was checked out; `authored` for its first draft.",
    ),
    since=(NUMBER, "From when this is known to have held."),
    unchanged_since=(NUMBER, "From when the file stood untouched, up to `last_seen`."),
    first_seen=(NUMBER, "The clock of the first run that saw this."),
    last_seen=(NUMBER, "That of the last one. A commit is seen once."),
    commit=(TEXT, "The commit."),
    folder=(TEXT, "The lesson folder that held the file."),
    version=(TEXT, "The version of its text; null if it could not be read."),
    tokens=(INTEGER, "An estimate of that text's size."),
    title=(TEXT, "Its title."),
    keywords=(TEXT, "Its keywords and patterns, sorted, one a line."),
    status=(TEXT, "Its status, or `deleted`."),
    renamed_to=(TEXT, "For a deleted file, the id that git says it went to."),
    promoted_to=(TEXT, "`validated_core` or `graduated`, in a row that only says when it was first listed so."),
    logged_until=(NUMBER, "The latest time in the logs when a run last saw this."),
    branch=(TEXT, "The git branch that the run was on. Null counts for every branch."),
    arrived_by=(NUMBER, "Where git cannot say when a commit replaced the earlier text: the latest time that it did."),
)
LESSON_TEXTS = table(
    "lesson_texts",
    "Every text that git or a run has shown.",
    version=(TEXT, "Its hash."),
    body=(TEXT, "The text, without the front matter."),
)

_ISSUE = {
    "week": (DATE, "The week's Monday."),
    "issue": (INTEGER, "1 for the first time the week was issued; each backfill adds one."),
}
WEEKLY_SNAPSHOT = table(
    "weekly_snapshot",
    "What was said about each finished week, as issued. Earlier issues are kept.",
    **_ISSUE,
    issued_at=(TIME, "The issuing run's clock, in UTC."),
    run_id=(TEXT, "The issuing run."),
    metric=(TEXT, "`reward`, or a grade."),
    lesson_delta=(NUMBER, "The KPI."),
    ci_low=(NUMBER, "Lower end of its 95% interval."),
    ci_high=(NUMBER, "Upper end."),
    basis=(TEXT, "`causal` or `observational`."),
    n_sessions=(INTEGER, "Graded sessions in the week."),
    state=(TEXT, "The plateau state."),
)
SNAPSHOT_VERDICTS = table(
    "snapshot_verdicts",
    "The verdicts of each snapshot, as issued.",
    **_ISSUE,
    lesson=(TEXT, "The lesson's id."),
    verdict=(TEXT, "Its verdict."),
    reason=(TEXT, "The reason given."),
)

LOG_TABLES = {
    RAW_OUTCOMES: (RAW_OUTCOME_LESSONS, RAW_OUTCOME_GRADES),
    RAW_RECORDS: (RAW_RECORD_LESSONS, RAW_RECORD_GRADES),
    RAW_DROPOUT: (RAW_DROPOUT_LESSONS,),
    RAW_INJECTIONS: (RAW_INJECTION_LESSONS,),
    RAW_TRANSCRIPTS: (RAW_TRANSCRIPT_LESSONS,),
}
"""Each table of log rows, and the tables of what those rows list."""

ROW_TABLES = {**LOG_TABLES, RAW_QUARANTINE: ()}
RAW_TABLES = (RAW_FILES, *(part for rows, lists in ROW_TABLES.items() for part in (rows, *lists)))
STORED_TABLES = (
    *RAW_TABLES,
    FORGOTTEN_ROWS,
    PENDING_NOTES,
    FILE_HISTORY,
    LESSON_TEXTS,
    WEEKLY_SNAPSHOT,
    SNAPSHOT_VERDICTS,
)
