import doctest
import os
import random
import re
import subprocess
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


def test_the_shell_examples_print_what_the_reference_shows(tmp_path, program, monkeypatch):
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    script = "\n".join(blocks("hook.md", "sh"))
    result = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stdout.replace(str(tmp_path), "/path/to/agent") == "".join(blocks("hook.md", "text"))
    assert result.stderr == ""


def test_the_python_examples_return_what_the_reference_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks("hook.md", "pycon")), {}, "hook.md", None, 0)
    results = doctest.DocTestRunner().run(examples)
    assert results.attempted > 0
    assert results.failed == 0


def test_the_change_to_the_existing_hook_makes_its_coin_stick():
    [change] = blocks("holdout.md", "diff")
    condition = re.search(r"^\+ *if (.*):$", change, re.MULTILINE)[1]

    def withheld():
        names = {"random": random, "eff_epsilon": 0.2, "lesson": {"path": "lessons/git.md"}}
        return [eval(condition, {**names, "session_id": f"session-{number}"}) for number in range(2500)]

    assert withheld() == withheld()
    assert 420 < sum(withheld()) < 580  # 500, within four standard errors of √(2500 × 0.2 × 0.8) = 20.
