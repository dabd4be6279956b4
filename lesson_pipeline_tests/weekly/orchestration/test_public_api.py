"""We use only what Dagster marks as public, and only the version of it that is tested."""

import ast
import inspect
import tomllib
from importlib.metadata import version
from pathlib import Path

import dagster as dg
from dagster._annotations import is_deprecated, is_public, is_superseded

ROOT = Path(__file__).parents[3]
CLASSES = (
    dg.AssetExecutionContext,
    dg.AssetSelection,
    dg.DagsterInstance,
    dg.DagsterRun,
    dg.Definitions,
    dg.EventLogRecord,
    dg.InitResourceContext,
    dg.InputContext,
    dg.JobDefinition,
    dg.OpDefinition,
    dg.OutputContext,
    dg.RepositoryDefinition,
)
"""Those whose members we use."""
ALSO_OF_OTHER_TYPES = {"count", "description", "get", "run_id", "status", "timestamp"}
"""Names that we use on our own objects or Python's. The search goes by name alone."""


def nodes(folder):
    return [node for path in folder.glob("*.py") for node in ast.walk(ast.parse(path.read_text()))]


def unmarked_members(folder):
    """Attributes that the code reads and that some of those classes have, though none marks them as public."""
    found = set()
    for name in {node.attr for node in nodes(folder) if isinstance(node, ast.Attribute)}:
        members = [inspect.getattr_static(kind, name) for kind in CLASSES if name in dir(kind)]
        if members and not name.startswith("_") and not any(map(is_public, members)):
            found.add(name)
    return found - ALSO_OF_OTHER_TYPES


def test_the_search_finds_an_unmarked_member(tmp_path):
    (tmp_path / "code.py").write_text("instance.report_run_failed(instance.get_run_by_id(x)); context.job_def.nodes")
    assert unmarked_members(tmp_path) == {"report_run_failed", "nodes"}


def test_no_member_is_used_that_is_unmarked_deprecated_or_superseded():
    folder = ROOT / "lesson_pipeline/weekly/orchestration"
    assert unmarked_members(folder) == set()
    for node in nodes(folder):
        if isinstance(node, ast.ImportFrom):
            assert not node.module.startswith("dagster")
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "dg":
            assert not is_deprecated(getattr(dg, node.attr))
            assert not is_superseded(getattr(dg, node.attr))


def test_only_the_tested_version_of_dagster_can_be_installed():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    tested = [f"{name}=={version(name)}" for name in ("dagster", "dagster-webserver")]
    assert [each for each in needed if each.startswith("dagster")] == tested
