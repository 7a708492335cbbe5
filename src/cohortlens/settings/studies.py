"""What each study adds to a cohort's definition. Workers and the folder are not settings."""

from typing import Annotated, ClassVar, Literal, TypeAlias

from pydantic import BeforeValidator

from cohortlens.settings.definition import EVENT_OPTIONS, Definition
from cohortlens.settings.fields import File, Files, Names, Word, lower, option

Protocol = Annotated[Literal["default", "paper"], BeforeValidator(lower)]
_PROTOCOL = "default, or paper for the published procedure"


class StudySettings(Definition, frozen=True):
    """What every study that fits models has."""

    seed: int = option("run", "S", "the seed of every random choice (default 0)", 0, ge=0, lt=2**63)
    quick: bool = option("run", "", "every step with small budgets, labelled as such", False)


class ValuationSettings(StudySettings, frozen=True):
    """What `value` and `select` share."""

    model: Word | None = option(
        "method", "NAME", "forest (default), logistic, ridge, cox or xgboost"
    )
    method: Word | None = option(
        "method", "NAME", "shapley (default), tmc, banzhaf, beta, loo, knn, oob or random"
    )
    metric: Word | None = option(
        "method",
        "NAME",
        "accuracy (default), balanced_accuracy, auc, f1, brier or log_loss for classes, "
        "r2 (default), rmse or mae for numbers, and concordance (default) or brier for times",
    )
    budget: int | None = option(
        "method", "N", "model fits per valuation (default: until precise)", gt=0
    )
    harmonise: bool = option(
        "method", "", "remove site effects from the measures by ComBat, inside every fold", False
    )


class ValueSettings(ValuationSettings, frozen=True):
    """The settings of `value`."""

    protocol: ClassVar[Protocol] = "default"


class SelectSettings(ValuationSettings, frozen=True):
    """The settings of `select`."""

    model: Word | None = option(
        "method", "NAME", "blend (default), forest, logistic, ridge, cox or xgboost"
    )
    metric: Word | None = option(
        "method",
        "NAME",
        "what decides the verdict: auc (default), accuracy, balanced_accuracy, f1, brier or "
        "log_loss for classes, r2 (default), rmse or mae for numbers, and concordance (default) "
        "or brier for times. If given, subjects' values measure it too",
    )
    remove: Annotated[Literal["auto", "never"], BeforeValidator(lower)] = option(
        "method",
        "WHEN",
        "auto (default) or never: whether the model may leave subjects out",
        "auto",
    )
    base: Names = option(
        "method",
        "A,B",
        "the base model's features (default: the clinical ones, or demographics)",
        (),
    )
    threshold: float | None = option(
        "method", "P", "the risk from which a subject counts as positive (default 0.5)", gt=0, lt=1
    )
    protocol: Protocol = option("method", "NAME", _PROTOCOL, "default")
    explainer: Annotated[Literal["exact", "kernel"], BeforeValidator(lower)] = option(
        "method",
        "NAME",
        "exact (default), or kernel for the paper's Kernel SHAP on probabilities",
        "exact",
    )

    external: File | None = option("external", "DATA", "a second cohort, for testing only")
    external_mapping: File | None = option(
        "external", "FILE.toml", "its mapping, if it has its own"
    )
    external_volumes: Files = option("external", "PATH", "its FreeSurfer output", ())


class MarkerSettings(StudySettings, frozen=True):
    """The settings of `markers`."""

    protocol: Protocol = option("method", "NAME", _PROTOCOL, "default")
    budget: int | None = option("method", "N", "forests (default 1000)", gt=0)
    landmark: float | None = option(
        "markers",
        "MONTHS",
        "predict later conversion from the visits up to this time (default: from the data)",
        gt=0,
        allow_inf_nan=False,
    )


class PredictSettings(Definition, frozen=True):
    """How `predict` reads new subjects. The rest was settled by the model's run."""

    threshold: float | None = option(
        "method",
        "P",
        "the risk from which a subject counts as positive (default: the run's)",
        gt=0,
        lt=1,
    )
    quick: bool = False  # as that run was
    protocol: ClassVar[Protocol] = "default"
    seed: ClassVar[int] = 0
    budget: ClassVar[None] = None


class ValidateSettings(PredictSettings, frozen=True):
    """Where a labelled cohort is laid out otherwise than the training data was."""


Settings: TypeAlias = ValueSettings | SelectSettings | MarkerSettings | PredictSettings
SETTINGS_OF: dict[str, type[Settings]] = {
    "value": ValueSettings,
    "select": SelectSettings,
    "markers": MarkerSettings,
    "predict": PredictSettings,
    "validate": ValidateSettings,
}
# What `predict` takes over from training.
FROM_THE_RUN = ("quick", "merge", "outcome", "start", "measures")
_OF_OTHER_OUTCOMES = ("outcome", *EVENT_OPTIONS)
_PREDICT_OPTIONS = (
    "label",
    "id",
    "time",
    "site",
    "codebook",
    "mapping",
    "reader",
    "volumes",
    "time_unit",
    "where",
    "join",
    "threshold",
)
_FOR_SCORING = ("merge", *EVENT_OPTIONS, "family", "covariates")


def options_of(kind: type[Definition]) -> list[str]:
    """Return the settings that a user chooses, in the order in which help lists them."""
    if kind is PredictSettings:
        return list(_PREDICT_OPTIONS)
    if kind is ValidateSettings:
        return [*_PREDICT_OPTIONS, *_FOR_SCORING]
    left_out = ("data", *_OF_OTHER_OUTCOMES) if kind is MarkerSettings else ("data",)
    return [name for name in kind.model_fields if name not in left_out]
