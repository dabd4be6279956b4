"""Today's lesson files, policy manifest and always-loaded files."""

from dataclasses import dataclass, field
from pathlib import Path

from lesson_pipeline.catalog.documents import DocumentError, read_text
from lesson_pipeline.catalog.files import LessonFile, read_lessons
from lesson_pipeline.catalog.inventory import take_inventory
from lesson_pipeline.catalog.policy import Policy, read_policy
from lesson_pipeline.catalog.settings_file import folder_of, locate
from lesson_pipeline.core.errors import PipelineError
from lesson_pipeline.core.paths import shown
from lesson_pipeline.settings.declarations import Inputs

ALWAYS_LOADED = ("CLAUDE.md", "AGENTS.md")
_WORKSPACE = "."


@dataclass(frozen=True)
class Catalog:
    """What the workspace says about its lessons today."""

    manifest: Path
    files: dict[str, LessonFile] = field(default_factory=dict)
    """By id."""
    paths: dict[str, str] = field(default_factory=dict)
    """Each lesson's file, as results show it."""
    folders: tuple[str, ...] = ()
    absent_folders: tuple[str, ...] = ()
    skill_folders: tuple[str, ...] = ()
    """Those that are there, and hold nothing but skills."""
    places: dict[str, Path] = field(default_factory=dict)
    """Where each folder that was searched is, in order of precedence."""
    policy: Policy = field(default_factory=Policy)
    prompts: dict[str, str] = field(default_factory=dict)
    """The text of each always-loaded file."""
    problems: tuple[str, ...] = ()

    def folder_of(self, file: Path) -> str:
        """The folder in which one of the files was found."""
        parts = file.parts
        holders = (folder for folder, path in self.places.items() if parts[: len(path.parts)] == path.parts)
        return next(holders, _WORKSPACE)


def read_catalog(source: Path, inputs: Inputs) -> Catalog:
    """Read them. A bad lesson is reported; a bad manifest stops the run, since exempt lessons could be archived."""
    manifest = locate(folder_of(source), inputs.policy_manifest)
    if not source.is_dir() and not inputs.lesson_dirs:
        return Catalog(manifest, policy=_policy(manifest))
    inventory = take_inventory(folder_of(source), inputs.gptme_config, inputs.lesson_dirs, inputs.skill_dirs)
    problems = [inventory.problem] if inventory.problem else []
    folders = tuple(folder for folder in inventory.lesson_folders if locate(folder_of(source), folder).is_dir())
    skill_folders = tuple(
        folder
        for folder in inventory.skill_folders
        if folder not in folders and locate(folder_of(source), folder).is_dir()
    )
    places = {folder: locate(folder_of(source), folder) for folder in folders + skill_folders}
    prompts = {}
    for name in dict.fromkeys(ALWAYS_LOADED + inventory.prompt_files):
        try:
            if locate(folder_of(source), name).is_file():
                prompts[name] = read_text(locate(folder_of(source), name))
        except DocumentError as error:
            problems.append(f"{name}: {error}")
    files = read_lessons([places[folder] for folder in folders], [places[folder] for folder in skill_folders])
    return Catalog(
        manifest,
        files={file.lesson: file for file in files},
        paths={file.lesson: shown(file.path, source) for file in files},
        # Without the whole list of folders, a lesson that is not found may just be in another one.
        folders=() if inventory.problem and not inputs.lesson_dirs else folders,
        absent_folders=tuple(folder for folder in inventory.expected_folders if folder not in folders),
        skill_folders=skill_folders,
        places=places,
        policy=_policy(manifest),
        prompts=prompts,
        problems=tuple(problems),
    )


def _policy(path: Path) -> Policy:
    try:
        return read_policy(path)
    except DocumentError as error:
        raise PipelineError(
            f"Cannot read the policy manifest {path}: {error}. Correct it, since it says which lessons are exempt."
        ) from error
