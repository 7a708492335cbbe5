"""The settings as keyword arguments, for type checkers, editors and `help()`.

A new option needs its field in `settings`, and one line here.
"""

import inspect
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, get_args

import pandas as pd

from cohortlens.cohort.readers.own import Reader
from cohortlens.errors import as_arguments
from cohortlens.settings import Definition

Data: TypeAlias = str | Path | pd.DataFrame
Names: TypeAlias = str | Sequence[str]
Paths: TypeAlias = str | Path | Sequence[str | Path]
Function = TypeVar("Function", bound=Callable[..., Any])


class _ReadingOptions(TypedDict, total=False):
    label: str | None
    id: str | None
    time: str | None
    site: str | None
    time_unit: Literal["days", "weeks", "months", "years"] | None
    codebook: str | Path | None
    mapping: str | Path | None
    reader: Reader | None
    volumes: Paths
    join: Paths
    where: Names
    config: str | Path | None


class PredictOptions(_ReadingOptions, total=False):
    """What `predict` takes."""

    threshold: float | None


class ValidateOptions(PredictOptions, total=False):
    """What `validate` takes."""

    merge: Names
    duration: str | None
    start: str | None
    event: str | float | Sequence[str | float]
    competing: str | float | Sequence[str | float]
    family: str | None
    covariates: Names


class _SampleOptions(_ReadingOptions, total=False):
    features: Names
    drop: Names
    keep: Names
    measures: Names
    positive: str | float | None
    classes: str | Sequence[str | float]
    merge: Names
    from_: str | float | None
    to: str | float | None
    horizon: float | str | Sequence[float] | None
    death_window: float | None
    family: str | None
    covariates: Names
    follow_up: str | None


class DataOptions(_SampleOptions, total=False):
    """What `load_cohort` takes."""

    outcome: str
    duration: str | None
    start: str | None
    event: str | float | Sequence[str | float]
    competing: str | float | Sequence[str | float]


class _StudyOptions(TypedDict, total=False):
    budget: int | None
    seed: int
    quick: bool


class ValueOptions(DataOptions, _StudyOptions, total=False):
    """What `run_valuation` takes."""

    model: Any
    method: str | None
    metric: str | None
    harmonise: bool


class SelectOptions(ValueOptions, total=False):
    """What `run_selection` takes."""

    protocol: Literal["default", "paper"]
    remove: Literal["auto", "never"]
    base: Names
    threshold: float | None
    explainer: Literal["exact", "kernel"]
    external: Data | None
    external_mapping: str | Path | None
    external_volumes: Paths


class MarkerOptions(_SampleOptions, _StudyOptions, total=False):
    """What `run_markers` takes."""

    protocol: Literal["default", "paper"]
    landmark: float | None


_CONFIG = "take settings from this TOML file. Arguments override it"
_ONLY_IN_PYTHON = {"model": ", or a scikit-learn estimator", "external": "; a path or a table"}


def lists_options(kind: type[Definition]) -> Callable[[Function], Function]:
    """Spell out a function's `**options` in its signature, and at the end of its `Args`."""

    def spell_out(function: Function) -> Function:
        signature = inspect.signature(function)
        *parameters, options = signature.parameters.values()
        lines = []
        for name, annotation in get_args(options.annotation)[0].__annotations__.items():
            default, text = None, _CONFIG
            if name != "config":
                field = kind.model_fields[name]
                default = field.default
                text = as_arguments(field.description or "") + _ONLY_IN_PYTHON.get(name, "")
            parameters.append(
                options.replace(
                    name=name, kind=options.KEYWORD_ONLY, default=default, annotation=annotation
                )
            )
            entry = f"{name}: {text[0].upper()}{text[1:]}."
            lines += textwrap.wrap(entry, 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace(
            "\n\nReturns:", "\n".join(["", *lines, "", "Returns:"])
        )
        return function

    return spell_out
