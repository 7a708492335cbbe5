"""Settings from options and `config.toml`, and back."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import tomli_w

from cohortlens.errors import CohortError
from cohortlens.settings.definition import Definition
from cohortlens.settings.fields import option_name
from cohortlens.settings.studies import FROM_THE_RUN, SETTINGS_OF, PredictSettings, options_of

Kind = TypeVar("Kind", bound=Definition)
_DEFAULTS_OF_0_2 = {"metric": "accuracy", "model": "forest"}
_EVERY_FIELD = {
    name: field for kind in SETTINGS_OF.values() for name, field in kind.model_fields.items()
}


def checked(kind: type[Kind], options: Mapping[str, Any]) -> Kind:
    """Return settings of this kind. Another study's option is refused, unless at its default."""
    for name in options:
        if name not in _EVERY_FIELD:
            raise CohortError(f"There is no setting {name!r}.")
    own = ("data", *options_of(kind))
    for name, value in options.items():
        if name not in own and not _is_idle(kind, name, value):
            users = [study for study, other in SETTINGS_OF.items() if name in options_of(other)]
            raise CohortError(
                f"{option_name(name)} would have no effect here: it is an option of "
                f"{' and '.join(users)}. Leave it out."
            )
    return stored(kind, options)


def stored(kind: type[Kind], values: Mapping[str, Any]) -> Kind:
    """Return the part of some run's settings that `kind` has."""
    own = {name: value for name, value in _renamed(values).items() if name in kind.model_fields}
    try:
        return kind(**{name: value for name, value in own.items() if value is not None})
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise CohortError(
            f"{option_name(str(first['loc'][0]))}: {first['msg']}, not {first['input']!r}."
        ) from None


def _is_default(name: str, value: Any) -> bool:
    default = _EVERY_FIELD[name].default
    if isinstance(value, list):
        value = tuple(value)
    return value is None or (isinstance(value, type(default)) and value == default)


def _is_idle(kind: type[Definition], name: str, value: Any) -> bool:
    """Version 0.2.0 wrote every option into every config.toml, with its own defaults."""
    was_default = name not in kind.model_fields and _DEFAULTS_OF_0_2.get(name) == value
    return was_default or _is_default(name, value)


def to_toml(settings: Definition) -> str:
    """TOML has no null, so settings left open appear as comments."""
    values = settings.model_dump(mode="json", by_alias=True)
    unset = "".join(f"# {name} is not set\n" for name, value in values.items() if value is None)
    given = {name: value for name, value in values.items() if value is not None}
    return tomli_w.dumps(given) + unset


def read_config(path: str | Path) -> dict[str, Any]:
    try:
        return _renamed(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
    except (OSError, ValueError) as error:
        raise CohortError(f"The settings in {path} cannot be read: {error}") from error


def _renamed(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        {"from": "from_"}.get(name, name.replace("-", "_")): value for name, value in values.items()
    }


def config_for(kind: type[Definition], path: str | Path) -> dict[str, Any]:
    """Return what a file chooses. Any run's settings define a cohort, whatever else they hold."""
    return {
        name: value
        for name, value in read_config(path).items()
        if name not in _EVERY_FIELD
        or not (
            _is_idle(kind, name, value)
            or (kind is Definition and name not in Definition.model_fields)
            or (
                issubclass(kind, PredictSettings)
                and name in set(FROM_THE_RUN) - {*options_of(kind)}
            )
        )
    }
