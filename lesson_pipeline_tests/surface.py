"""Every name that a user's program may depend on, as the installed code shows it.

At a release, `python -m lesson_pipeline_tests.surface OUT` records them, where OUT holds a run on `data/sample`.
"""

import inspect
import io
import json
import re
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

import duckdb
import typer

from lesson_pipeline import api, cli, harness
from lesson_pipeline.definitions import defs
from lesson_pipeline.harness import cli as hook
from lesson_pipeline.settings.declarations import Settings

RELEASED = Path(__file__).with_name("released_surface.json")
_KEYED_BY_DATA = ("verdict_counts", "step_seconds", "settings")


def surface(out):
    """Each kind of name, as a set."""
    commands = typer.main.get_command(cli.app).commands
    with duckdb.connect(out / "lessons.duckdb", read_only=True) as database:
        columns = database.sql("SELECT table_name, column_name, data_type FROM information_schema.columns").fetchall()
    documents = {name: json.loads((out / f"{name}.json").read_text()) for name in ("results", "status", "loo-results")}
    for command in (["explain", "run-tests-first"], ["compare", "--at", "2026-03-23"]):
        printed = json.loads(_printed(cli.app, [*command, "--json", "--out", str(out)]))
        documents[command[0]] = {key: value for key, value in printed.items() if key not in documents["results"]}
    documents["selftest"] = json.loads(_printed(cli.app, ["selftest", "--json", "--out", str(out)]))
    documents["loo-results"] = {key: documents["loo-results"][key] for key in ("meta", "results")}
    hook_commands = re.findall(r"^    ([a-z]+)  ", _printed(hook.main, ["--help"]), re.MULTILINE)
    return {
        "commands": {f"{name} {flag}" for name, each in commands.items() for p in each.params for flag in p.opts},
        "hook commands": {
            f"{name} {flag}"
            for name in hook_commands
            for flag in re.findall("--[a-z0-9-]+", _printed(hook.main, [name, "--help"]))
        },
        "functions": {each for name in harness.__all__ for each in _parameters(name, getattr(harness, name))},
        "api": set(_api()),
        "settings": {f"{section}.{key}" for section, keys in Settings().model_dump().items() for key in keys},
        "files": {path.name for path in out.iterdir()},
        "columns": {f"{table}.{column} {kind}" for table, column, kind in columns},
        "json keys": set(_keys(documents)),
        "checks": {check["name"] for check in documents["results"]["checks"]},
        "assets": {spec.key.to_user_string() for spec in defs.resolve_all_asset_specs()},
        "job and schedule": {each.name for each in (*defs.jobs, *defs.schedules)},
    }


def _api():
    yield from api.__all__
    for name in api.__all__:
        if inspect.isfunction(function := getattr(api, name)):
            yield from _parameters(name, function)
    for name in (*vars(api.Published), *api.Published.__annotations__):
        if not name.startswith("_"):
            yield f"Published.{name}"
            if inspect.isfunction(method := getattr(api.Published, name, None)):
                yield from _parameters(f"Published.{name}", method)


def _parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield f"{name} {position if parameter.kind is not parameter.KEYWORD_ONLY else '*'} {parameter.name}"


def _printed(main, arguments):
    with redirect_stdout(io.StringIO()) as output, suppress(SystemExit):
        main(arguments)
    return output.getvalue()


def _keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield path + key
            if key not in _KEYED_BY_DATA:
                yield from _keys(item, f"{path}{key}.")


if __name__ == "__main__":
    recorded = {kind: sorted(names) for kind, names in surface(Path(sys.argv[1])).items()}
    RELEASED.write_text(json.dumps(recorded, indent=0) + "\n")
