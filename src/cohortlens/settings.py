"""The settings of a run, shared by the command line, the Python functions and `config.toml`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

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


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Word = Annotated[str, AfterValidator(str.lower)]
File = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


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
    positive: str | None = _option("data", "CLASS", "of two classes, the one whose risk is wanted")
    classes: Names = _option("data", "A,B,C", "the classes, mildest first", ())

    model: str = _option("method", "NAME", "forest (default), logistic or xgboost", "forest")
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
        "method", "N", "model fits per valuation (default: until the values are precise)", gt=0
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
