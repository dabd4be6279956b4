"""A run's surroundings on one machine: its folders, its home and its variables, inside the sandbox."""

import os
import re
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lesson_pipeline.catalog.settings_file import EXTRA_FOLDERS_VARIABLE
from lesson_pipeline.core.git import without_git_variables
from lesson_pipeline.harness.places import OFF_VARIABLE, TRIAL_COPY_VARIABLE
from lesson_pipeline.trial.clients.headless import Launch
from lesson_pipeline.trial.clients.presets import client_for, personal_places
from lesson_pipeline.trial.running.credentials import secret_places, secret_variables
from lesson_pipeline.trial.running.home import home_variables, make_home
from lesson_pipeline.trial.running.orders import Project
from lesson_pipeline.trial.running.sandbox import FIXED_HOME, FIXED_WORK, View, bubblewrap, sandbox_exec, view_of
from lesson_pipeline.trial.running.scratch import Scratch, Supervisor, supervising
from lesson_pipeline.trial.trial_file import TRIAL_FILE, Options

WAYS_OUT = (
    f"In {TRIAL_FILE}, `readable` shows a run a path or a $VARIABLE, `writable` lets it write to a path, `wrapper` "
    "names a sandbox of your own, and `sandbox = false` runs with none"
)
_NOT_INHERITED = ("OLDPWD", "CLAUDE_PROJECT_DIR", "XDG_RUNTIME_DIR", "GIT_CONFIG_COUNT", OFF_VARIABLE)
_REFUSED_WRITE = re.compile(r"Read-only file system|EROFS")
_NOT_THERE = re.compile(
    r"No such file|not found|can(?:no|')t open|denied|not permitted|not exist|ENOENT", re.IGNORECASE
)
_PATH = re.compile(r"(?<![\w.])/[\w./@+-]+")


@dataclass(frozen=True)
class Enclosure:
    """Paths are as the run sees them, but for `outside`."""

    supervisor: Supervisor
    top: Path
    """The root of the copy's repository."""
    copy: Path
    """The workspace in it. In a monorepo, it is below `top`."""
    outside: Path
    """`top`, as this process sees it."""
    folder: Path
    """The run's own folder, which has the same path on both sides."""
    home: Path
    launch: Launch | None
    view: View | None
    withheld_variables: frozenset[str]

    def explain_failure(self, printed: str) -> str | None:
        """What in a failed run's output shows that the sandbox was in its way."""
        for line in reversed(printed.splitlines()) if self.view else ():
            if _REFUSED_WRITE.search(line):
                return f"the sandbox refused a write ({line.strip()[-200:]}). {WAYS_OUT}"
            for named in _PATH.findall(line) if _NOT_THERE.search(line) else ():
                path = Path(named.replace(str(self.home), str(Path.home())))
                if os.path.exists(path) and self.view and not self.view.shows(path):
                    return f"the sandbox hides {path}, which was looked for. {WAYS_OUT}"
        if missed := sorted(self.withheld_variables.intersection(re.findall(r"\w+", printed))):
            return f"${missed[0]} was mentioned, which a run does not get. {WAYS_OUT}"
        return None


def has_fixed_path(options: Options) -> bool:
    """Whether every run sees its copy at the same path."""
    return options.sandbox and not options.wrapper and sys.platform != "darwin"


@contextmanager
def enclosed(
    project: Project,
    scratch: Scratch,
    fill: Callable[[Path], None],
    prompt: str | None,
    is_stopping: Callable[[], bool],
) -> Iterator[Enclosure]:
    """`fill` makes the root of the copy. With no `prompt` no agent will run, and no login is there."""
    options, folder = project.options, Path(tempfile.mkdtemp(dir=scratch.path))
    work, home, client = folder / "work", folder / "home", client_for(options.agent, options.command)
    readable = [*options.readable_paths, *(Path(name) for name in project.lesson_folders if os.path.isabs(name))]
    hidden = [*secret_places(), *personal_places()] if options.sandbox else []
    try:
        for name in ("work", "tmp"):
            (folder / name).mkdir()
        fill(work / project.folder.parts[0])
        left_out = personal_places() if options.agent else []  # A preset's home is its own, with or without a sandbox.
        shown = [place for place in (*readable, *options.writable_paths) if place not in left_out]
        make_home(home, [*hidden, *left_out], shown)
        launch = None if prompt is None else _launch(project, work / project.folder, home, prompt)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise

    view, words, seen = None, list(options.wrapper), work
    if options.sandbox and not options.wrapper:
        writable = [*options.writable_paths, *(launch.logins if launch else ()), folder]
        hidden += [*project.hidden, scratch.path, *(launch.hidden if launch else ())]
        view = view_of(hidden, [*readable, *(launch.readable if launch else ())], writable)
        if has_fixed_path(options):
            words, seen, home = bubblewrap(view, work, home), FIXED_WORK, FIXED_HOME
        else:
            words = sandbox_exec(view)
    allowed = [*options.readable_variables, *(client.login_variables() if launch else ())]
    secrets = frozenset(secret_variables(allowed) if options.sandbox else ())
    inherited = without_git_variables(os.environ)
    environment = {name: value for name, value in inherited.items() if name not in (*secrets, *_NOT_INHERITED)}
    environment |= home_variables(home) | dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(folder / "tmp"))
    environment |= {"PATH": view.search_path()} if view else {}
    environment |= {
        TRIAL_COPY_VARIABLE: str(seen / project.folder),
        EXTRA_FOLDERS_VARIABLE: ":".join(project.lesson_folders),
    }
    top = project.folder.parts[0]
    with supervising(folder, words, environment, scratch.lifeline, is_stopping) as supervisor:
        yield Enclosure(supervisor, seen / top, seen / project.folder, work / top, folder, home, launch, view, secrets)


def _launch(project: Project, copy: Path, home: Path, prompt: str) -> Launch:
    options = project.options
    hook = str(Path(sysconfig.get_path("scripts"), "lesson-hook")) if project.needs_hook else None
    client = client_for(options.agent, options.command)
    return client.launch(copy, home, prompt, options.args, hook, project.client_settings)
