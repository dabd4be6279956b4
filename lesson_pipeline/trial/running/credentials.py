"""The usual keys and tokens, in files and in the environment, which a run does not get."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

_IN_HOME = (
    *(".ssh", ".aws", ".gnupg", ".kube", ".docker", ".azure", ".oci", ".terraform.d", ".password-store"),
    *(".netrc", ".git-credentials", ".pypirc", ".pgpass", ".my.cnf", ".vault-token", ".env", ".databrickscfg"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".cache/huggingface/token"),
    *(".local/share/keyrings", ".mozilla", ".bash_history", ".zsh_history"),
    *("Library/Keychains", "Library/Cookies", "Library/Application Support/Google/Chrome"),
)
_IN_CONFIG = (
    "gh",
    "hub",
    "glab-cli",
    "gcloud",
    "git/credentials",
    "op",
    "rclone",
    "doctl",
    "google-chrome",
    "chromium",
)
_NAME_FILES = (
    *("KUBECONFIG", "GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"),
    *("NETRC", "GNUPGHOME", "GH_CONFIG_DIR", "DOCKER_CONFIG", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR"),
)
# These lead to the user's other sessions, which are not in the sandbox.
_WAYS_OUT = ("DOCKER_HOST", "DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "TMUX")
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY|(^|_)(KEY|PAT|PASS|AUTH|DSN|JWT|WEBHOOK))(_|$)"
    r"|._PWD$|^AWS_CONTAINER_|CONNECTION_STRING",
    re.IGNORECASE,
)
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/@\s]*:[^/@\s]+@")
_WAY_TO_PACKAGES = re.compile(r"PROXY$|INDEX|REGISTRY$", re.IGNORECASE)
"""Without these, a package would be fetched from another place than the user's."""


def secret_places() -> list[Path]:
    """They need not exist."""
    home = Path.home()
    configs = {home / ".config", Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")}
    places = [*(home / name for name in _IN_HOME), *(config / name for config in configs for name in _IN_CONFIG)]
    places += [
        Path(path) for name in _NAME_FILES for path in os.environ.get(name, "").split(":") if os.path.isabs(path)
    ]
    with suppress(OSError):  # It also names the registry, so it is hidden only where it holds a login.
        places += [home / ".npmrc"] * bool(re.search(rb"_auth|_password", (home / ".npmrc").read_bytes()))
    return places


def secret_variables(allowed: Collection[str]) -> set[str]:
    """The names of those that are set, and that none of the `allowed` wildcards matches."""

    def is_secret(name: str, value: str) -> bool:
        has_password = _PASSWORD_IN_ADDRESS.search(value) and not _WAY_TO_PACKAGES.search(name)
        return bool(has_password or _SECRET_NAME.search(name) or name in (*_NAME_FILES, *_WAYS_OUT))

    found = (name for name, value in os.environ.items() if is_secret(name, value))
    return {name for name in found if not any(fnmatchcase(name, pattern) for pattern in allowed)}
