"""The settings of a run, shared by the command line, the Python functions and `config.toml`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
import tomli_w
from pydantic import AfterValidator, BeforeValidator, Field

from cohortlens.errors import CohortError


def _split(value: Any) -> Any:
    return (
        [part.strip() for part in value.split(",") if part.strip()]
        if isinstance(value, str)
        else value
    )


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


def _merge(text: str) -> str:
    name, _, members = text.partition("=")
    if not (name.strip() and members.strip(", ")):
        raise ValueError("write a new name and its classes, such as 'impaired=0.5,1,2'")
    return text


Merge = Annotated[str, AfterValidator(_merge)]
Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Word = Annotated[str, BeforeValidator(_lower)]
File = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Files = Annotated[tuple[File, ...], BeforeValidator(_as_list)]


def _option(group: str, metavar: str, text: str, default: Any = None, **rules: Any) -> Any:
    return Field(
        default, description=text, json_schema_extra={"group": group, "metavar": metavar}, **rules
    )


class Settings(
    pydantic.BaseModel,
    frozen=True,
    extra="forbid",
    coerce_numbers_to_str=True,
    populate_by_name=True,
):
    """With the data, these fix a run's results. Workers and the output folder are not settings."""

    data: File | None = None

    label: str | None = _option("data", "COL", "the column to predict")
    id: str | None = _option(
        "data", "COL", "the column that names the subject; without it, each row is one"
    )
    time: str | None = _option("data", "COL", "the column that orders a subject's visits")
    features: Names = _option("data", "A,B", "use exactly these features", ())
    drop: Names = _option("data", "A,B", "never use these features", ())
    keep: Names = _option("data", "A,B", "features that no check may leave out", ())
    codebook: File | None = _option(
        "data", "FILE", "how to read each column: ours, or a REDCap data dictionary"
    )
    positive: str | None = _option("data", "CLASS", "of two classes, the one whose risk is wanted")
    classes: Names = _option("data", "A,B,C", "the classes, mildest first", ())
    merge: Annotated[tuple[Merge, ...], BeforeValidator(_as_list)] = _option(
        "data", "NAME=A,B", "join classes under a new name", ()
    )

    volumes: Files = _option("data", "PATH", "FreeSurfer subject folders or tables", ())
    time_unit: Annotated[
        Literal["days", "weeks", "months", "years"] | None, BeforeValidator(_lower)
    ] = _option(
        "data",
        "UNIT",
        "of a numeric --time, if its name does not say: days, weeks, months or years",
    )

    where: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = _option(
        "sample", "CONDITION", "keep subjects who meet this at baseline, such as 'ABETA < 977'", ()
    )
    join: Files = _option("sample", "FILE", "add a table by subject and nearest earlier date", ())
    from_: str | None = _option(
        "sample", "CLASS", "label conversion from this diagnosis (cohorts: MCI)", alias="from"
    )
    to: str | None = _option("sample", "CLASS", "to this one (cohorts: Dementia)")
    horizon: float | None = _option(
        "sample",
        "MONTHS",
        "conversion within this time (markers: after the landmark)",
        gt=0,
        allow_inf_nan=False,
    )

    site: str | None = _option("roles", "COL", "the site; select also validates on sites left out")
    family: str | None = _option(
        "roles", "COL", "subjects who share a value stay on one side of every split"
    )
    covariates: Names = _option("roles", "A,B", "variables to audit by and adjust for", ())
    follow_up: str | None = _option(
        "roles", "COL", "the length of follow-up, which is never a feature"
    )

    external: File | None = _option("external", "DATA", "a second cohort, for testing only")
    external_volumes: Files = _option("external", "PATH", "its FreeSurfer output", ())

    protocol: Annotated[Literal["default", "paper"], BeforeValidator(_lower)] = _option(
        "method", "NAME", "default, or paper for the published procedure", "default"
    )
    model: Word = _option("method", "NAME", "forest (default), logistic or xgboost", "forest")
    method: Word | None = _option(
        "method", "NAME", "shapley (default), tmc, banzhaf, beta, loo, knn, oob or random"
    )
    metric: Word = _option(
        "method",
        "NAME",
        "accuracy (default), balanced_accuracy, auc, f1, brier or log_loss",
        "accuracy",
    )
    budget: int | None = _option(
        "method",
        "N",
        "model fits per valuation (default: until precise), or forests for markers (default 1000)",
        gt=0,
    )

    explainer: Annotated[Literal["exact", "kernel"], BeforeValidator(_lower)] = _option(
        "method",
        "NAME",
        "exact (default), or kernel for the paper's Kernel SHAP on probabilities",
        "exact",
    )

    landmark: float | None = _option(
        "markers",
        "MONTHS",
        "predict later conversion from the visits up to this time (default: from the data)",
        gt=0,
        allow_inf_nan=False,
    )

    seed: int = _option(
        "run", "S", "the seed of every random choice (default 0)", 0, ge=0, lt=2**63
    )
    quick: bool = _option("run", "", "every step with small budgets, labelled as such", False)

    @classmethod
    def of(cls, options: dict[str, Any], config: str | Path | None = None) -> Self:
        """Check `options`, which override those in the file `config`."""
        given = {name: value for name, value in options.items() if value is not None}
        try:
            return cls(**(_read_config(Path(config)) if config else {}) | given)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "extra_forbidden":
                raise CohortError(f"There is no setting {first['loc'][0]!r}.") from None
            raise CohortError(
                f"Setting {first['loc'][0]!r}: {first['msg']}, not {first['input']!r}."
            ) from None

    def to_toml(self) -> str:
        """TOML has no null, so settings left open appear as comments."""
        values = self.model_dump(mode="json", by_alias=True)
        unset = "".join(f"# {name} is not set\n" for name, value in values.items() if value is None)
        return (
            tomli_w.dumps({name: value for name, value in values.items() if value is not None})
            + unset
        )


def _read_config(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise CohortError(f"The settings in {path} cannot be read: {error}") from error
    return {
        {"from": "from_"}.get(name, name.replace("-", "_")): value for name, value in values.items()
    }
