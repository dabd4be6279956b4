"""What is published is meant to be shared."""

import duckdb

from lesson_pipeline.weekly.store.folder import OutputFolder
from lesson_pipeline.weekly.store.publishing import publish
from lesson_pipeline.weekly.tables.linked import LESSONS, QUARANTINE, SESSIONS
from lesson_pipeline_tests.agent import OUTCOMES, outcome


def test_the_database_holds_no_torn_line_and_no_home_folder(agent):
    agent.write(OUTCOMES, [outcome("a", lessons=["/Users/bob/lessons/x.md"], transcript_path="/home/bob/a.jsonl")])
    agent.append(OUTCOMES, '{"session_id": "torn", "prompt": "my key is made-up-key\n')
    tables = agent.link()
    publish(OutputFolder(agent.out), {table: tables[table.name] for table in (SESSIONS, LESSONS, QUARANTINE)}, {}, None)
    with duckdb.connect(agent.out / "lessons.duckdb", read_only=True) as database:
        assert database.sql("SELECT transcript FROM sessions").fetchall() == [("~/a.jsonl",)]
        assert database.sql("SELECT spellings FROM lessons").fetchall() == [(["~/lessons/x.md"],)]
        assert database.sql("FROM quarantine").fetchall() == [
            (OUTCOMES, 2, "not valid JSON: the record is cut off", "outcomes")
        ]
