"""The types of options, and how one is declared."""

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
