"""The package in `hook/` holds only a part of the source, and that part must need nothing else."""

import re
import sys
import tomllib

from lesson_pipeline_tests.test_layers import IMPORTS, ROOT, loaded_by

LIGHT, FULL = (tomllib.loads((ROOT.parent / name).read_text()) for name in ("hook/pyproject.toml", "pyproject.toml"))
MODULE_BY_DEPENDENCY = {
    "charset-normalizer": "charset_normalizer",
    "markdown-it-py": "markdown_it",
    "PyYAML": "yaml",
    "tomlkit": "tomlkit",
}


def test_the_hook_imports_only_what_the_light_install_has():
    included = LIGHT["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    assert all(source == f"../{place}" and (ROOT.parent / place).exists() for source, place in included.items())
    parts = tuple(place.removesuffix(".py").replace("/", ".") + "." for place in included.values())
    libraries = {MODULE_BY_DEPENDENCY[re.split("[<>=]", line)[0]] for line in LIGHT["project"]["dependencies"]}

    def is_installed(name):
        is_ours = f"{name}.".startswith(parts) or name in ("lesson_pipeline", "lesson_pipeline.__version__")
        return is_ours or name.partition(".")[0] in libraries | sys.stdlib_module_names

    used = loaded_by(module for module in IMPORTS if module.startswith("lesson_pipeline.harness"))
    own = {module: IMPORTS[module] for module in used}
    assert "lesson_pipeline.core.text" in own
    assert [(module, name) for module, names in own.items() for name in names if not is_installed(name)] == []


def test_both_packages_ask_for_the_same_versions_and_give_the_same_command():
    light, full = LIGHT["project"], FULL["project"]
    assert set(light["dependencies"]) < set(full["dependencies"])
    assert light["requires-python"] == full["requires-python"]
    assert light["scripts"] == {"lesson-hook": full["scripts"]["lesson-hook"]}
