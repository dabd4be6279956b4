"""Internal. Claude Code's login in a run: a subscription, a key, a gateway or a cloud provider."""

import os
import sys
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from lesson_pipeline.catalog.documents import section
from lesson_pipeline.harness.log_files import Row
from lesson_pipeline.trial.clients.headless import Launch, is_on
from lesson_pipeline.trial.clients.user_settings import (
    all_beside,
    folder_named,
    helpers_in,
    installed_in,
    is_renewable,
    link_to,
    only,
    own_folder,
    read_settings,
    write_settings,
)

PROGRAM = "claude"
_LOGIN = ".credentials.json"
_LOGIN_FOLDER_VARIABLE = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh", "proxyAuthHelper")
_KEPT_SETTINGS = (*_HELPERS, "forceLogin*", "model", "modelOverrides", "effortLevel")
_KEPT_STATE = ("oauthAccount", "primaryApiKey", "customApiKeyResponses", "hasCompletedOnboarding")
_SECRETS = ("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_*", "CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_API_KEY_HELPER_*")
_OF_THE_CONNECTION = (
    *("CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*_AUTH", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "API_TIMEOUT_MS"),
    *("*_PROXY", "*_proxy", "NODE_EXTRA_CA_CERTS", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY"),
)
# Limits on a reply's length look like secrets by their names.
_OF_THE_MODEL = ("CLAUDE_CODE_MAX_*_TOKENS", "MAX_THINKING_TOKENS")


class _Cloud(NamedTuple):
    variables: tuple[str, ...]
    folder: str
    """Its logins, in the user's home."""
    file_variables: tuple[str, ...]
    """These may name other places."""


_AWS = _Cloud(("AWS_*",), ".aws", ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"))
_CLOUD_BY_SWITCH = {
    "CLAUDE_CODE_USE_BEDROCK": _AWS,
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": _AWS,
    "CLAUDE_CODE_USE_VERTEX": _Cloud(
        ("GOOGLE_*", "GCLOUD_*", "CLOUDSDK_*", "CLOUD_ML_REGION", "VERTEX_REGION_*"),
        ".config/gcloud",
        ("GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_CONFIG"),
    ),
    "CLAUDE_CODE_USE_FOUNDRY": _Cloud(("AZURE_*",), ".azure", ("AZURE_CONFIG_DIR",)),
}


def personal_places() -> list[Path]:
    usual = (Path.home() / name for name in (".claude", ".claude.json", ".claude.json.backup", ".config/anthropic"))
    cache = folder_named("XDG_CACHE_HOME", ".cache") / "claude-cli-nodejs"
    return [*usual, _folder(), _login().parent, _profiles(), cache, Path.home() / ".cache/claude-cli-nodejs"]


def login_variables() -> Collection[str]:
    return (*_SECRETS, *_OF_THE_MODEL, *(name for cloud in _clouds() for name in cloud.variables))


def login_settings(settings: Row) -> Row:
    """Those that choose the model and reach it."""
    variables = only(section(settings, "env"), (*login_variables(), *_OF_THE_CONNECTION))
    return only(settings, _KEPT_SETTINGS) | ({"env": variables} if variables else {})


def personal_settings() -> Row:
    return read_settings(_folder() / "settings.json")


def personal_state() -> Row:
    """The account, and the folders that the user has trusted."""
    return read_settings(folder_named("CLAUDE_CONFIG_DIR", ".") / ".claude.json")


def log_in(home: Path) -> Launch:
    folder, settings, login = own_folder(home, ".claude"), login_settings(personal_settings()), _login()
    write_settings(folder / "settings.json", settings)
    write_settings(folder / ".claude.json", only(personal_state(), _KEPT_STATE))
    variables = {"CLAUDE_CONFIG_DIR": str(folder), "ANTHROPIC_CONFIG_DIR": str(home / ".config/anthropic")}
    logins = [*link_to(_profiles(), home, ".config/anthropic"), *_cloud_logins(home)]
    hidden: list[Path] = []
    if is_renewable(login):  # Claude Code would replace a link, and leave the user with a spent token.
        variables[_LOGIN_FOLDER_VARIABLE] = str(login.resolve().parent)
        logins, hidden = [*logins, login.resolve().parent], all_beside(login.resolve())
    elif sys.platform == "darwin":  # This variable names the keychain's entry. Empty, it names the usual one.
        named = os.environ.get(_LOGIN_FOLDER_VARIABLE, os.environ.get("CLAUDE_CONFIG_DIR", ""))
        variables[_LOGIN_FOLDER_VARIABLE] = named
        logins += link_to(Path.home() / "Library/Keychains", home, "Library/Keychains")
        if named and login.parent.is_dir():
            logins, hidden = [*logins, login.parent.resolve()], all_beside(login.resolve())
    else:
        variables[_LOGIN_FOLDER_VARIABLE] = str(folder)
        write_settings(folder / _LOGIN, read_settings(login))
    readable = [*installed_in(_folder(), PROGRAM), *helpers_in(_folder(), only(settings, _HELPERS).values(), home)]
    return Launch([], "", variables, logins, hidden, readable)


def _folder() -> Path:
    return folder_named("CLAUDE_CONFIG_DIR", ".claude")


def _login() -> Path:
    is_apart = _LOGIN_FOLDER_VARIABLE in os.environ
    return (folder_named(_LOGIN_FOLDER_VARIABLE, ".claude") if is_apart else _folder()) / _LOGIN


def _profiles() -> Path:
    """The logins that Claude Code shares with Anthropic's other tools."""
    return folder_named("ANTHROPIC_CONFIG_DIR", str(folder_named("XDG_CONFIG_HOME", ".config") / "anthropic"))


def _variables() -> Row:
    return {**os.environ, **section(personal_settings(), "env")}


def _clouds() -> set[_Cloud]:
    variables = _variables()
    return {cloud for switch, cloud in _CLOUD_BY_SWITCH.items() if is_on(variables.get(switch))}


def _cloud_logins(home: Path) -> list[Path]:
    found = []
    for cloud in _clouds():
        named = (Path(str(value)) for value in only(_variables(), cloud.file_variables).values() if value)
        found += link_to(Path.home() / cloud.folder, home, cloud.folder)
        found += [path.resolve() for path in named if path.exists()]
    return found
