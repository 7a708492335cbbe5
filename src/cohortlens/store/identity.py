"""What makes two runs the same run."""

import platform
from contextlib import suppress
from importlib import metadata
from typing import Any

from cohortlens.settings import SETTINGS_OF, Settings
from cohortlens.version import __version__

FORMAT_VERSION = 1
# Paths may move. What was read from them is in the fingerprint.
PATHS = {"data", "volumes", "join", "external", "external_volumes", "codebook"}
PATHS |= {"mapping", "external_mapping", "reader"}
_LIBRARIES = (
    "numpy", "scipy", "numba", "pandas", "scikit-learn", "xgboost", "xgboost-cpu", "shap",
    "statsmodels", "kmedoids",
)  # fmt: skip


def library_versions() -> dict[str, str]:
    versions = {"cohortlens": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _without_paths(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", by_alias=True, exclude=PATHS)


def identity_of(kind: str, settings: Settings, fingerprint: str) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "data_fingerprint": fingerprint,
        "settings": _without_paths(settings),
        "versions": library_versions(),
    }


def settings_in(identity: dict[str, Any]) -> dict[str, Any]:
    """Return a stored run's settings. One that did not exist then was at its default."""
    kind = SETTINGS_OF.get(identity.get("kind", ""))
    defaults = _without_paths(kind()) if kind else {}
    written = identity.get("settings", {})
    return {name: written.get(name, default) for name, default in defaults.items()}


def differences(
    old: dict[str, Any], new: dict[str, Any], summary: dict[str, Any] | None
) -> list[str]:
    """Say why the run `new` cannot reopen, continue or extend the run `old`."""
    if old.get("kind") != new["kind"]:
        return [f"it is a {old.get('kind')} run"]
    found = []
    earlier = settings_in(old)
    for name, value in new["settings"].items():
        before = earlier[name]
        spent = before or (summary or {}).get("valuation", {}).get("evaluations")
        extends = (
            name == "budget"
            and new["kind"] != "markers"
            and spent
            and (value is None or value > spent)
        )
        if before != value and not extends:
            found.append(
                f"--{name.replace('_', '-')} was {before!r} and is now {value!r}".replace(
                    "None", "not set"
                )
            )
    if not found and old.get("data_fingerprint") != new["data_fingerprint"]:
        found.append("the data differs")
    # The blocks of two versions must not mix.
    if not (summary and summary.get("budget") == new["settings"].get("budget")):
        found += [
            f"it was begun with {name} {version}, not {new['versions'].get(name)}"
            for name, version in old.get("versions", {}).items()
            if name != "python" and new["versions"].get(name) != version
        ]
    return found
