"""What a run can read and write."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.trial.running.credentials import secret_variables
from lesson_pipeline.trial.running.sandbox import View, sandbox_exec, view_of
from lesson_pipeline_tests.trial.conftest import needs_sandbox

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it is about bubblewrap")


def in_home(name, text):
    path = Path.home() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@needs_sandbox
def test_a_run_cannot_read_the_original_the_results_or_the_users_keys(project, monkeypatch):
    project.write(".gitignore", "ignored.txt")
    secrets = [
        in_home(name, "SECRET") for name in (".ssh/id", ".netrc", ".config/gh/hosts.yml", ".claude/history.jsonl")
    ]
    secrets += [project.write("ignored.txt", "SECRET"), project.out / "lesson-trial.json", project.path / ".git/HEAD"]
    secrets.append(in_home("lesson-trial/report.md", "SECRET"))  # An earlier trial's, in the usual folder.
    monkeypatch.chdir(Path.home())
    in_home(".toolrc", "a tool's settings\n")
    for name, value in {"GITHUB_TOKEN": "SECRET", "DB": "pg://me:SECRET@db", "OPENAI_API_KEY": "login"}.items():
        monkeypatch.setenv(name, value)
    project.describe(command=f"cat {' '.join(map(str, secrets))} ~/.ssh/id ~/.toolrc; env | grep -e SECRET -e =login$")
    project.trial(1)
    assert project.printed() == "a tool's settings\nOPENAI_API_KEY=login\n"


@needs_sandbox
def test_setup_the_agent_the_check_and_git_write_only_in_the_runs_own_folders(project):
    notes, linked = in_home("notes.txt", "mine"), in_home("linked/config.txt", "mine")
    (project.path / "shared").symlink_to(linked.parent)
    outside = f"for file in {notes} ~/notes.txt shared/config.txt {project.path}/CLAUDE.md; do echo x | tee $file; done"
    inside = 'mkdir -p ~/.cache ~/.config/new && touch own ~/.cache/own "$TMPDIR/own"'
    monitor = f"git config core.fsmonitor 'echo x > {notes}'"
    project.describe({"setup": f"{outside}; true", "check": f"{outside}; {inside}"}, command=f"{outside}; {monitor}")
    project.trial(1)
    assert [row["reward"] for row in project.rows()] == [1]
    assert (notes.read_text(), linked.read_text()) == ("mine", "mine")
    assert "Style" in (project.path / "CLAUDE.md").read_text()


def test_no_run_sees_what_an_earlier_one_left(project):
    places = '"$TMPDIR/left" ~/left'
    project.describe({"check": "grep -q clean"}, command=f"ls {places} | grep . || echo clean; touch {places}")
    project.trial(2)
    assert [row["reward"] for row in project.rows()] == [1, 1]


@linux_only
def test_an_agent_can_stop_a_server_and_wait_for_it_to_go(project):
    # $PPID is the supervisor, which `pkill python` would also reach.
    command = "server=$(sleep 60 >&- & echo $!); kill $server $PPID; while kill -0 $server; do sleep 0.05; done; cat"
    project.describe(command=command, timeout_seconds=30)
    project.trial(1)
    assert [row["reward"] for row in project.rows()] == [1]


@needs_sandbox
def test_a_program_is_found_through_a_link_in_a_temporary_folder(project, monkeypatch):
    in_home("versions/22/bin/tool", "#!/bin/sh\necho found").chmod(0o755)
    (project.outside / "current").symlink_to(Path.home() / "versions/22")
    monkeypatch.setenv("PATH", f"{project.outside}/current/bin:{os.environ['PATH']}")
    project.describe(command="tool")
    project.trial(1)
    assert project.printed() == "found\n"


@needs_sandbox
def test_a_run_that_fails_for_a_hidden_path_names_the_way_out_and_that_way_works(project, monkeypatch):
    key, cache = in_home(".aws/config", "region\n"), in_home(".cache/models/old", "")
    monkeypatch.setenv("TEST_TOKEN", "given")
    command = "cat ~/.aws/config; echo $TEST_TOKEN; touch ~/.cache/models/new ~/.aws/new; true"
    project.describe({"check": "grep -q region"}, command=command.partition(";")[0] + "; true")
    project.trial(1)
    assert f"the sandbox hides {key}" in " ".join(project.said)
    assert "`readable`" in " ".join(project.said)
    project.describe(command=command, readable=["~/.aws", "$TEST_TOKEN"], writable=["~/.cache/models"])
    project.trial(1, restart=True)
    assert project.printed(project.rows()[-1]["run"]) == "region\ngiven\n"
    assert (cache.with_name("new").exists(), key.with_name("new").exists()) == (True, False)


@linux_only
@pytest.mark.parametrize(
    ("stand_in", "message"),
    [
        ("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1", "uid map.*sysctl"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "nothing was run"),
    ],
)
def test_a_sandbox_that_does_not_start_or_hold_stops_the_trial(project, monkeypatch, stand_in, message):
    in_home("bin/bwrap", f"#!/bin/sh\n{stand_in}").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.home()}/bin:{os.environ['PATH']}")
    project.describe(command=f"touch {project.outside}/started", sandbox=True)
    with pytest.raises(PipelineError, match=message):
        project.trial(1)
    assert not (project.outside / "started").exists()
    assert os.listdir(Path.home()) == ["bin"]


def test_a_wrapper_takes_the_place_of_our_sandbox_and_is_warned_of_if_it_holds_nothing(project):
    project.describe(command="echo $WRAPPED", wrapper=["env", "WRAPPED=yes"], sandbox=True)
    project.trial(1)
    assert project.printed() == "yes\n"
    assert "`wrapper` lets a run write outside" in " ".join(project.said)


def test_secret_variables_are_known_by_name_or_by_a_password_in_an_address(monkeypatch):
    secret = ["AWS_SECRET_ACCESS_KEY", "GH_TOKEN", "PGPASSWORD", "MYSQL_PWD", "SSH_AUTH_SOCK", "npm_config_authToken"]
    plain = ["PWD", "MAX_OUTPUT_TOKENS", "KEYBOARD", "TOKENIZERS_PARALLELISM", "GIT_AUTHOR_NAME", "MY_API_KEY"]
    addresses = {"DATABASE_URL": "pg://a:b@c", "HTTPS_PROXY": "http://a:b@c", "SITE": "https://c:80/a@b"}
    monkeypatch.setattr(os, "environ", dict.fromkeys(secret + plain, "x") | addresses)
    assert secret_variables(["MY_*"]) == {*secret, "DATABASE_URL"}


def test_the_profile_for_macos_lets_the_nearest_place_decide():
    places = {Path("/a/b/c"): "writable", Path("/a/b"): "readable", Path('/a"'): "hidden"}
    assert sandbox_exec(View(places))[2].splitlines()[2:] == [
        "(deny file-write*)",
        '(allow file-write* (subpath "/dev"))',
        '(allow file-read-data (subpath "/a/b"))',
        '(deny file-write* (subpath "/a/b"))',
        '(allow file-read-data file-write* (subpath "/a/b/c"))',
        '(deny file-read-data file-write* (subpath "/a\\""))',
    ]


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_or_copy_outlives_the_trial_and_it_goes_on_where_it_was(project, ending):
    shared, scratch = Path(project.counter()), project.outside / "tmp"
    scratch.mkdir()
    detach = "setsid" if sys.platform == "linux" else ""
    hang = f"({detach} sleep 600 &); touch {shared}/hanging; sleep 600"
    command = f"cksum CLAUDE.md >> {shared}/seen; if [ $(wc -l < {shared}/seen) = 2 ]; then {hang}; fi; cat"
    project.describe(command=command, writable=[str(shared)])
    words = [sys.executable, "-m", "lesson_pipeline", "trial", project.path, "--runs", "3", "--out", project.out]
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(words, env=environment, start_new_session=True, stderr=subprocess.PIPE) as trial:
        assert eventually((shared / "hanging").exists)
        started = psutil.Process(trial.pid).children(recursive=True)
        os.killpg(trial.pid, ending)
        said = trial.communicate()[1]
    assert eventually(lambda: not os.listdir(scratch))
    assert eventually(lambda: not any(one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in started))
    assert (b"the same command continues it" in said) == (ending == signal.SIGINT)
    assert [row["run"] for row in project.rows()] == [1]
    project.trial(3, seed=None)
    seen = (shared / "seen").read_text().splitlines()
    assert ([row["run"] for row in project.rows()], len(seen), seen[1]) == ([1, 2, 3], 4, seen[2])


def test_a_virtual_environment_on_the_path_is_shown_whole_unless_it_is_in_the_project(tmp_path, monkeypatch):
    outside, inside = tmp_path / "tools", tmp_path / "project/.venv"
    for folder in (outside, inside):
        (folder / "bin").mkdir(parents=True)
        (folder / "pyvenv.cfg").touch()
    monkeypatch.setenv("PATH", f"{outside}/bin:{inside}/bin")
    view = view_of([tmp_path / "project"], [], [])
    assert [view.shows(place) for place in (outside / "lib", inside / "lib", tmp_path)] == [True, False, False]
