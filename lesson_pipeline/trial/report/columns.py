"""The tables of a trial's `lessons.duckdb`. Those that the weekly job has too keep its names and types."""

_TYPES = {
    "int": "BIGINT",
    "bool": "BOOLEAN",
    "text": "VARCHAR",
    "texts": "VARCHAR[]",
    "date": "DATE",
    "time": "TIMESTAMP",
}


def _columns(spelt: str) -> dict[str, str]:
    """`name:type`, where a name alone is a DOUBLE."""
    pairs = (column.partition(":") for column in spelt.split())
    return {name: _TYPES[kind] if kind else "DOUBLE" for name, _, kind in pairs}


ESTIMATE = _columns(
    """n_kept:int n_withheld:int n_delivered_anyway:int n_order_unknown:int itt_delta delta se ci_low ci_high seq_low
    seq_high p_value q_value e_value is_decisive:bool standing:text mean_with shrunk_delta shrunk_sd detectable_delta
    weeks_to_answer runs_to_answer n_tasks:int recent_effect recent_ci_low recent_ci_high has_faded:bool plain_p_value
    balance_p_value is_coin_broken:bool missing_kept missing_withheld missing_p_value is_missing_unevenly:bool
    worst_delta worst_low worst_high prediction_p_value is_prediction_uneven:bool relative_delta relative_low
    relative_high over_cap_kept over_cap_withheld uncapped_delta uncapped_relative_delta is_over_cap_unevenly:bool
    skip_reason:text"""
)
TABLES = {
    "holdout_causal": _columns("week:date metric:text lesson:text") | ESTIMATE,
    "holdout_by_task": _columns(
        """week:date metric:text lesson:text version:text task:text n_kept:int n_withheld:int mean_with delta e_value
        is_decisive:bool standing:text"""
    ),
    "lesson_verdicts": _columns(
        """week:date lesson:text verdict:text reason:text next_step:text action:text does_harm:bool metric:text
        gate_observational:bool gate_recent:bool gate_causal:bool is_lead:bool finding:text dismissed:text
        is_to_do:bool"""
    ),
    "lessons": _columns(
        "lesson:text title:text file:text target_grade:text spellings:texts version:text tokens:int body:text"
    ),
    "tasks": _columns("task:text prompt:text n_runs:int mean"),
    "sessions": _columns(
        """session_key:text session_id:text week:date ended_at:time model:text task:text reward transcript:text run:int
        stage:text"""
    ),
    "assignments": _columns(
        "session_key:text week:date lesson:text arm:text epsilon delivered:bool left_out:text version:text"
    ),
    "grades": _columns("session_key:text metric:text value"),
}
"""Each table's columns, with their SQL types."""
