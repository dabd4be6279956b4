"""Imports point one way, as the architecture page says."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import lesson_pipeline

ROOT = Path(lesson_pipeline.__file__).parent
LAYERS = ("catalog", "stats", "ingest", "store", "linking", "analysis", "report", "orchestration", "api", "cli")


def imported(path):
    """Also inside functions. `from a import b` gives both `a` and `a.b`."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


IMPORTS = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): set(imported(path)) for path in ROOT.rglob("*.py")
}


def package(module):
    return module.split(".")[1] if module.startswith("lesson_pipeline.") else None


def test_no_modules_import_each_other():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= IMPORTS.keys()  # A cycle raises an error that names it.


def test_no_package_imports_a_later_one():
    rank = {name: index for index, name in enumerate(LAYERS)}
    upward = [
        (module, name)
        for module, names in IMPORTS.items()
        for name in names
        if package(module) in rank and rank.get(package(name), -1) > rank[package(module)]
    ]
    assert upward == []


def test_only_the_demo_imports_the_simulator_and_only_orchestration_runs_dagster():
    def importers(wanted):
        return {package(module) for module, names in IMPORTS.items() if any(n.startswith(wanted) for n in names)}

    assert importers("lesson_pipeline.simulation") == {"simulation", "demo"}
    assert importers("dagster") == {"orchestration", "api"}  # The API only names a type.


def test_nothing_private_is_imported_from_a_library():
    names = {name for each in IMPORTS.values() for name in each if not name.startswith(("lesson_pipeline", "__"))}
    assert [name for name in names if name.startswith("_") or "._" in name] == []
