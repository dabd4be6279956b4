"""Enough of GitHub Actions to run the example workflows' own shell steps, against a repository on this disk."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import mkdtemp

import yaml

from lesson_pipeline_tests.agent import PROGRAM

WORKFLOWS = Path(__file__).parents[2] / "examples/github"
REPOSITORY = "team/project"
_BASH = ("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c")  # What `shell: bash` stands for.
_EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}", re.DOTALL)
_GH = """#!/bin/sh -eu
: "$GH_TOKEN" "$GH_REPO"
case "$*" in
  "api repos/team/project/actions/artifacts?name=lesson-output&per_page=100") cat "$SERVER/artifacts.json" ;;
  "run download "*" --name lesson-output --dir "*) cp -R "$SERVER/$3/$5" "$7" ;;
  "pr comment "*" --body-file "*) cat "$5" >> "$SERVER/comments-on-$3" ;;
  *) echo "unexpected: gh $*" >&2; exit 64 ;;
esac
"""


def read_workflow(name):
    return yaml.safe_load((WORKFLOWS / name).read_text())


class GitHub:
    """`origin` is the repository, at the commit that a workflow checks out. `server` holds artifacts and comments."""

    def __init__(self, origin, server):
        self.origin, self.server, self.artifacts, self.log, self.summary = origin, server, [], "", ""
        (server / "bin").mkdir(parents=True)
        (server / "bin/gh").write_text(_GH)
        (server / "bin/gh").chmod(0o755)

    def run(self, name, context, **variables):
        """Whether each job that started has passed. `variables` replace those in the workflow's `env`."""
        workflow, passed = read_workflow(name), {}
        self.log, self.summary, self._run_id = "", "", len(self.artifacts) + 1
        (self.server / "artifacts.json").write_text(json.dumps({"artifacts": self.artifacts[::-1]}))
        context = {"github.repository": REPOSITORY, "github.token": "a-token", **context}
        for key, job in workflow["jobs"].items():
            if _starts(job, context, all(passed.values())):
                passed[key] = self._job(job, context, workflow["env"] | variables)
                context |= {f"needs.{key}.outputs.{k}": _fill(v, context) for k, v in job.get("outputs", {}).items()}
        return passed

    def add_artifact(self, *, expired=False, **of_run):
        number = len(self.artifacts) + 1
        run = {"id": number, "repository_id": 1, "head_repository_id": 1, "head_branch": "main"} | of_run
        self.artifacts.append({"created_at": f"2026-03-{number:02}T06:17:00Z", "expired": expired, "workflow_run": run})

    def _job(self, job, context, variables):
        """On a new machine each time, with the same paths."""
        machine, is_green = self.server / "machine", True
        shutil.rmtree(machine, ignore_errors=True)
        for folder in ("work", "temp"):
            (machine / folder).mkdir(parents=True)
        context["runner.temp"] = str(machine / "temp")
        for step in job["steps"]:
            if step.get("name", "").startswith("Install") or not _starts(step, context, is_green):
                continue
            if "run" in step:
                is_green &= self._shell(step, machine / "work", context, variables)
            else:
                action = re.fullmatch(r"actions/([a-z]+)[-a-z]*@v\d+", step["uses"])[1]
                options = {key: _fill(value, context) for key, value in step["with"].items()}
                getattr(self, f"_{action}")(machine / "work", options)
        return is_green

    def _shell(self, step, work, context, variables):
        files = Path(mkdtemp(dir=self.server))
        (files / "output").touch()
        (files / "summary").touch()
        environment = {
            "PATH": os.pathsep.join([str(self.server / "bin"), str(PROGRAM.parent), os.environ["PATH"]]),
            "HOME": os.environ["HOME"],
            "POLARS_MAX_THREADS": "1",
            "SERVER": self.server,
            "RUNNER_TEMP": context["runner.temp"],
            "GITHUB_REF_NAME": "main",
            "GITHUB_OUTPUT": files / "output",
            "GITHUB_STEP_SUMMARY": files / "summary",
            **{key: _fill(value, context) for key, value in (variables | step.get("env", {})).items()},
        }
        ran = subprocess.run([*_BASH, step["run"]], cwd=work, env=environment, capture_output=True, text=True)
        self.log += ran.stdout + ran.stderr
        self.summary += (files / "summary").read_text()
        for key, value in re.findall("(.*?)=(.*)", (files / "output").read_text()):
            context[f"steps.{step['id']}.outputs.{key}"] = value
        return ran.returncode == 0

    def _checkout(self, work, options):
        """Shallow unless told otherwise, as the real one is."""
        depth = [] if options.get("fetch-depth") == "0" else ["--depth", options.get("fetch-depth", "1")]
        branch = ["--branch", options["ref"]] if "ref" in options else []
        words = ["git", "clone", *depth, *branch, self.origin.as_uri(), work / options.get("path", "")]
        subprocess.run(words, check=True, capture_output=True)

    def _upload(self, work, options):
        paths, kept = options["path"].splitlines(), self.server / str(self._run_id) / options["name"]
        kept.mkdir(parents=True)
        for path in (work / path[1:] for path in paths if path.startswith("!")):
            shutil.rmtree(path)
        for path in (work / path for path in paths if not path.startswith("!")):
            if path.is_dir():
                shutil.copytree(path, kept, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
            else:
                shutil.copy(path, kept)
        self.add_artifact()

    def _download(self, work, options):
        shutil.copytree(self.server / str(self._run_id) / options["name"], work, dirs_exist_ok=True)


def _fill(value, context):
    return _EXPRESSION.sub(lambda found: context.get(found[1], ""), str(value))


def _starts(step, context, is_green):
    """A condition is some terms joined by &&. Unless it asks about the status, a failure skips the step."""
    terms = re.split(r"\s+&&\s+", _EXPRESSION.fullmatch(step["if"])[1]) if "if" in step else []
    sides = [[context.get(side) for side in term.split(" == ")] for term in terms if term != "!cancelled()"]
    return (is_green or "!cancelled()" in terms) and all(all(each) and len(set(each)) == 1 for each in sides)
