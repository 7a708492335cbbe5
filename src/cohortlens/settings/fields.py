"""The types of options, and how one is declared."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field


def _split(value: Any) -> Any:
    return (
        [part.strip() for part in value.split(",") if part.strip()]
        if isinstance(value, str)
        else value
    )


def lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


def _merge(text: str) -> str:
    name, _, members = text.partition("=")
    if not (name.strip() and members.strip(", ")):
        raise ValueError("write a new name and its classes, such as 'impaired=0.5,1,2'")
    return text


def _items(value: Any) -> list[Any]:
    return list(_split(value)) if isinstance(value, Iterable) else [value]


def _statuses(value: Any) -> list[str]:
    return [str(item).strip() for item in _items(value)]


def _months(value: Any) -> Any:
    """One number stays a number, as version 0.2.0 stored it."""
    if value is None:
        return None
    try:
        months = sorted({float(item) for item in _items(value)})
    except (TypeError, ValueError):
        months = []
    if not months or not all(0 < each < math.inf for each in months):
        raise ValueError("give months greater than 0, such as 36 or 24,60")
    return months[0] if len(months) == 1 else tuple(months)


def _measures(value: Any) -> tuple[str, ...]:
    """Their order and spelling must not make two runs differ."""
    known = {"volume": "volumes", "thickness": "thicknesses", "area": "areas"}
    given = {lower(str(item)) for item in _items(value)}
    if not given or given - {*known, *known.values()}:
        raise ValueError("give one or more of volume, thickness and area")
    return tuple(name for name, plural in known.items() if given & {name, plural})


Measures = Annotated[tuple[str, ...], BeforeValidator(_measures)]
Months = Annotated[float | tuple[float, ...] | None, BeforeValidator(_months)]
Statuses = Annotated[tuple[str, ...], BeforeValidator(_statuses)]
Merge = Annotated[str, AfterValidator(_merge)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Word = Annotated[str, BeforeValidator(lower)]
File = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Files = Annotated[tuple[File, ...], BeforeValidator(as_list)]


def option(group: str, metavar: str, text: str, default: Any = None, **rules: Any) -> Any:
    """Declare an option, with its section, placeholder and text in `--help`."""
    return Field(
        default, description=text, json_schema_extra={"group": group, "metavar": metavar}, **rules
    )


def option_name(field: str) -> str:
    """Return the command line's spelling of a setting: `--time-unit`, `--from`."""
    return "--" + field.rstrip("_").replace("_", "-")
