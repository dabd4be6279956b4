"""The published files, as programs and `explain` read them."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

from lesson_pipeline import api
from lesson_pipeline.core.errors import PipelineError, UsageError
from lesson_pipeline.page.database import open_database
from lesson_pipeline.page.json_text import to_json
from lesson_pipeline.settings.declarations import Settings
from lesson_pipeline.trial.report import columns, decision, phrases
from lesson_pipeline.trial.report.explain import explanation, print_explanation
from lesson_pipeline.trial.report.publishing import publish
from lesson_pipeline.weekly.report.document import Results
from lesson_pipeline_tests.trial.report.conftest import files_of, words
from lesson_pipeline_tests.trial.report.samples import LESSONS, PROMPTS, SUBJECT, TASKS, sample

FILES = ["lessons.duckdb", "report.html", "report.md", "results.json", "status.json"]


def explained(out, lesson):
    with open_database(out) as (connection, document):
        return explanation(connection, document, lesson)


def test_results_have_the_weekly_keys_and_what_scripts_read(published):
    files = published("screen")
    document, lesson = files.document, files.lesson("migrations")
    assert set(document) == set(Results.__annotations__)
    assert (document["trial"]["n_runs"], document["actions"]) == (300, ["claude/keep-it-short"])
    assert (lesson["verdict"], lesson["does_harm"], lesson["is_to_do"], lesson["obedience"]) == (
        "keep",
        False,
        False,
        None,
    )
    causal = lesson["estimates"]["reward"]["causal"]
    assert causal["seq_low"] < 2 * 0.9 / 8 < causal["seq_high"]
    assert [row["task"] for row in lesson["by_task"] if row["standing"] == "strong"] == list(PROMPTS)[:2]
    assert [document["trial"][key] for key in ("loss_at_most", "worse_on", "slim")] == [None, [], None]
    status = json.loads((files.out / "status.json").read_bytes())
    assert (status["outcome"], status["run_id"]) == ("success", document["run"]["run_id"])


def test_only_a_failed_remark_is_a_note(published):
    failed = {
        check["name"]: check["is_note"]
        for check in published("screen-mishaps").document["checks"]
        if not check["passed"]
    }
    assert failed == {"lost_attempts": False, "files_put_back": True}


def test_the_tables_hold_the_ledger_and_the_estimates(published):
    loaded, runs = api.load(published("screen").out), sample("screen").ledger.runs
    assert loaded.table("sessions").select("task", "reward").rows() == [
        (run.draw.task, run.scores["reward"]) for run in runs
    ]
    assert loaded.table("sessions")["ended_at"][0] == runs[0].started.replace(tzinfo=None)
    assert loaded.table("grades")["value"].sum() == sum(run.scores["reward"] for run in runs)
    withheld = loaded.table("assignments").filter(lesson="claude/tone", arm="withheld").height
    assert withheld == sum(not run.draw.coins["claude/tone"] for run in runs)
    assert loaded.latest("holdout_causal").filter(lesson="claude/tone")["n_withheld"].item() == withheld
    assert loaded.latest("holdout_by_task").filter(lesson="claude/tone")["n_withheld"].sum() == withheld
    assert loaded.latest("lesson_verdicts").filter(is_to_do=True)["lesson"].to_list() == ["claude/keep-it-short"]


def test_a_proofs_runs_are_not_offered_as_coin_flips(published):
    loaded = api.load(published("slim-proved").out)
    counted = loaded.table("assignments").filter(lesson="claude/tone")["left_out"].null_count()
    row = loaded.latest("holdout_causal").filter(lesson="claude/tone").row(0, named=True)
    assert counted == row["n_kept"] + row["n_withheld"] < loaded.table("sessions").height


def test_an_empty_trial_has_every_table_with_its_columns(published):
    loaded = api.load(published("screen-empty").out)
    assert {name: loaded.table(name).columns for name in columns.TABLES} == {
        name: list(names) for name, names in columns.TABLES.items()
    }


def test_advice_that_is_no_longer_written_does_not_stay_behind(tmp_path):
    for name in ("loo-results.json", "holdout-plan.json", "lessons.duckdb.wal", *FILES):
        (tmp_path / name).write_text("old")
    sample("screen-young").publish(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == FILES
    assert api.load(tmp_path).results["trial"]["n_runs"] == 10


def test_if_one_file_cannot_be_written_none_is_replaced(tmp_path):
    for name in FILES:
        (tmp_path / name).write_text("old")
    (tmp_path / "lessons.duckdb").chmod(0o444)
    with pytest.raises(PipelineError, match=r"read-only.*lessons\.duckdb.*The runs are kept"):
        sample("screen-young").publish(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(FILES, "old")


def test_no_file_names_a_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    found, text = sample("edit-worse"), "Read /home/grace/notes.md\n/Users/grace/x"
    tasks = tuple(structs.replace(task, prompt=text) for task in TASKS)
    subject = structs.replace(
        found.design.subject, tasks=tasks, lessons=tuple(structs.replace(one, body=text) for one in LESSONS)
    )
    found = replace(found, design=replace(found.design, subject=subject), ledger=replace(found.ledger, changes=[text]))
    report, out = found.report(), tmp_path / "my app/trial"
    about = replace(
        report.about, source=out.parent, out=out, command=("lesson-pipeline", "trial", str(out.parent)), notes=(text,)
    )
    document = publish(report.result, subject, found.ledger, found.design.settings, about)
    assert document["trial"]["next_command"] == "lesson-pipeline trial ~/'my app' --restart --runs 200"
    loaded = api.load(out)
    texts = [str(loaded.table(name).rows()) for name in loaded.tables] + [
        (out / name).read_text() for name in FILES[1:]
    ]
    assert not [text for text in texts if "grace" in text or tmp_path.name in text]


@pytest.mark.parametrize("state", ["screen-young", "edit-too_early"])
def test_the_lessons_text_can_be_left_out(tmp_path, state):
    settings = Settings.model_validate({"report": {"lesson_text": False, "recent_sessions": 0}})
    files = files_of(replace(sample(state), design=replace(sample(state).design, settings=settings)), tmp_path)
    assert "claude/migrations" in files.page
    assert not any("Give every migration" in (tmp_path / name).read_text() for name in FILES[1:])
    assert "agent.out" not in str(files.document)


def test_a_logged_trial_suggests_no_command_and_names_no_transcript(tmp_path):
    found = sample("screen-young")
    report = found.report(tmp_path)
    document = publish(report.result, SUBJECT, found.ledger, found.design.settings, replace(report.about, command=None))
    assert document["trial"]["next_command"] is None
    assert f"Continue to about {report.result.next_step.n_runs} runs." in (tmp_path / "report.md").read_text()
    assert "agent.out" not in str(explained(tmp_path, "tone"))


def test_more_runs_of_a_slim_go_on_slimming():
    report = sample("slim-untrusted").report()
    assert decision.next_command(report).startswith("lesson-pipeline trial . --slim --restart --runs ")


@pytest.mark.parametrize(
    ("is_pass_fail", "scale", "loss", "expected"),
    [
        (True, (0, 1), 0.045, "4.5 passes in 100"),
        (True, (0, 1), 0.01, "1 pass in 100"),
        (False, (0, 1), 0.125, "0.125 of reward on a scale of 0 to 1"),
        (False, (1, 5), 0.035, "0.14 of reward on a scale of 1 to 5"),
    ],
)
def test_a_bound_is_in_the_users_unit_and_never_rounded_down(published, is_pass_fail, scale, loss, expected):
    result = published("screen-empty").result
    metrics = {"reward": result.metrics["reward"]._replace(scale=scale)}
    assert phrases.loss_words(structs.replace(result, is_pass_fail=is_pass_fail, metrics=metrics), loss) == expected


def test_explain_leads_to_typical_runs_with_and_without_the_lesson(published, capsys):
    found = explained(published("screen").out, "Migrations")
    runs = {run.draw.number: run for run in sample("screen").ledger.runs}
    print_explanation(json.loads(to_json(found)))
    printed = words(capsys.readouterr().out)
    assert [lesson["lesson"] for lesson in found["lessons"]] == ["claude/migrations"]
    assert [(row["verdict"], row["n_kept"] + row["n_withheld"]) for row in found["history"]] == [("keep", 300)]
    assert "Move addresses into a table of their own." in printed
    assert [(run["arm"], run["reward"]) for run in found["typical_runs"][:2]] == [("kept", 1), ("withheld", 0)]
    for each in found["typical_runs"]:
        folder = Path(each["transcript"]).parent.name
        draw = runs[int(folder)].draw
        assert (draw.task, draw.coins["claude/migrations"]) == (each["task"], each["arm"] == "kept")
        assert f"runs/{folder}" in printed


@pytest.mark.parametrize("state", ["screen-empty", "screen-young", "edit-costs", "edit-untrusted", "slim-proved"])
def test_explain_repeats_the_published_reason(published, state, capsys):
    lesson = published(state).document["lessons"][0]
    print_explanation(explained(published(state).out, lesson["lesson"]))
    printed = words(capsys.readouterr().out)
    assert words(f"{lesson['reason']} Next: {lesson['next_step']}") in printed


def test_explain_names_a_near_miss(published):
    with pytest.raises(UsageError, match="Did you mean claude/migrations"):
        explained(published("screen").out, "migration")
