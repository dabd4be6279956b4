"""Imports point one way, as the architecture page says."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import lesson_pipeline

ROOT = Path(lesson_pipeline.__file__).parent
LAYERS = {
    "lesson_pipeline": "core < stats catalog < settings < page harness < weekly trial < simulation dispatch < api "
    "< definitions cli < __main__",
    "lesson_pipeline.weekly": "weeks < tables < ingest < store < linking < analysis < report < applying "
    "logged_runs orchestration",
    "lesson_pipeline.trial": "subject file_sets < clients < trial_file < lessons ledger design < analysis < designs "
    "< report running < tasks < definition cutting < plan reading < applying command mining",
    "lesson_pipeline.harness": "log_files places timeouts < notices session_log < agents < matching < holdout "
    "< transcripts < events < adoption arguments < commands match_command < cli",
}
"""The parts of each package, from the bottom up. A part imports only lower ones, and not those beside it."""


def name_of(path, root):
    return ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")


def read_imports(root):
    """What each module imports, also inside functions. `from a import b` gives both `a` and `a.b`."""
    imports = {}
    for path in root.rglob("*.py"):
        names = imports[name_of(path, root)] = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), name_of(path.with_stem("__init__"), root))
                names.update([source, *(f"{source}.{alias.name}" for alias in node.names)])
    return imports


IMPORTS = read_imports(ROOT)


def is_in(module, package):
    return f"{module}.".startswith(f"{package}.")


def needed_by(module, imports):
    """Importing `a.b` runs `a` too, unless the importer is in `a`, which has then been started already."""
    names = imports[module]
    return {
        other
        for other in imports
        if other != module
        and (other in names or (not is_in(module, other) and any(is_in(name, other) for name in names)))
    }


def check_for_cycles(imports):
    TopologicalSorter({module: needed_by(module, imports) for module in imports}).prepare()


def loaded_by(modules):
    """These modules, and all of ours that they can load."""
    loaded = list(modules)
    for module in loaded:
        loaded += needed_by(module, IMPORTS).difference(loaded)
    return loaded


def part_of(module, package):
    return module.removeprefix(f"{package}.").partition(".")[0] if module.startswith(f"{package}.") else None


def ranks_in(package):
    return {part: rank for rank, layer in enumerate(LAYERS[package].split("<")) for part in layer.split()}


def importers_of(package, among=IMPORTS):
    return {module for module in among if any(is_in(name, package) for name in IMPORTS[module])}


def test_no_modules_import_each_other():
    check_for_cycles(IMPORTS)  # A cycle raises an error that names it.


@pytest.mark.parametrize("line", ["from top.a import NAME", "import top.a.inner", "from .a import inner"])
def test_a_cycle_through_a_packages_own_file_is_seen(tmp_path, line):
    (tmp_path / "top/a").mkdir(parents=True)
    for name, text in {"a/__init__.py": "import top.b", "a/inner.py": "", "b.py": line}.items():
        (tmp_path / "top" / name).write_text(text)
    with pytest.raises(CycleError):
        check_for_cycles(read_imports(tmp_path / "top"))


@pytest.mark.parametrize("package", LAYERS)
def test_every_part_has_a_rank(package):
    assert {part_of(module, package) for module in IMPORTS} - {None} == ranks_in(package).keys()


@pytest.mark.parametrize("package", LAYERS)
def test_a_part_imports_only_lower_ones(package):
    ranks = ranks_in(package)
    pairs = ((module, name) for module, names in IMPORTS.items() for name in names & IMPORTS.keys())
    parts = {pair: [part_of(module, package) for module in pair] for pair in pairs}
    ranked = {pair: (own, other) for pair, (own, other) in parts.items() if own != other and {own, other} <= set(ranks)}
    assert sorted(pair for pair, (own, other) in ranked.items() if ranks[other] >= ranks[own]) == []


def test_the_trial_never_loads_dagster_or_the_weekly_pipeline():
    loaded = loaded_by(module for module in IMPORTS if is_in(module, "lesson_pipeline.trial"))
    assert importers_of("dagster", loaded) | importers_of("lesson_pipeline.weekly", loaded) == set()


def test_only_orchestration_runs_dagster():
    others = {module for module in importers_of("dagster") if not is_in(module, "lesson_pipeline.weekly.orchestration")}
    assert others <= {"lesson_pipeline.api"}  # It only names a type.


def starts_git(node):
    """A command is a list of words, or a line for a shell that is given to `subprocess` or `os`."""
    match node:
        case ast.List([ast.Constant("git"), *_]) | ast.Tuple([ast.Constant("git"), *_]):
            return True
        case ast.Call(ast.Attribute(ast.Name("subprocess" | "os")), [line, *_]):
            return ast.unparse(line).lstrip("f").startswith("'git ")
    return False


def test_one_module_runs_git():
    """The trial's supervisor starts a run's commands inside its sandbox, git among them."""
    paths = (path for path in ROOT.rglob("*.py") if any(map(starts_git, ast.walk(ast.parse(path.read_bytes())))))
    modules = {name_of(path, ROOT) for path in paths}
    supervised = {module for module in modules if is_in(module, "lesson_pipeline.trial")} - importers_of("subprocess")
    assert modules - supervised == {"lesson_pipeline.core.git"}


def test_nothing_private_is_imported_from_a_library():
    names = {name for each in IMPORTS.values() for name in each if not name.startswith(("lesson_pipeline", "__"))}
    assert [name for name in names if name.startswith("_") or "._" in name] == []
