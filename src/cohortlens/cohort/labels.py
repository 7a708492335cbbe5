"""Put a label column's classes in order."""

import pandas as pd

from cohortlens.cohort.model import Purpose
from cohortlens.cohort.source import DIAGNOSES, Source
from cohortlens.errors import CohortError, listing
from cohortlens.limits import MAX_CLASSES, check_classes
from cohortlens.settings import Settings
from cohortlens.tables.cells import numbers_as_text, spelling_key

# Words whose clinical order is not in doubt, mildest first.
_STAGES = (
    "cn nc nl hc normal control controls healthy nondemented stable smci no false negative",
    "smc scd",
    "emci",
    "mci prodromal impaired",
    "lmci",
    "ad dementia demented pmci converter converted case yes true positive",
)
_NO_LABEL = ("unknown", "not known", "not done", "-4", "-9", "-99", "-999", "-9999", "999")
_STAGE_OF = {word: stage for stage, words in enumerate(_STAGES) for word in words.split()}


def find_class(name: str, classes: list[str], source: str) -> str:
    for known in classes:
        if spelling_key(known) == spelling_key(name):
            return known
    stage = _STAGE_OF.get(name.casefold(), -1)
    same = [known for known in classes if _STAGE_OF.get(known.casefold()) == stage]
    if name.upper() in ("AD", "NL", "NC") and len(same) == 1:
        return same[0]
    raise CohortError(f"There is no class {name!r} in {source}. It has {listing(classes)}.")


def natural_order(classes: list[str]) -> list[str] | None:
    """Order numbers, or well-known diagnoses. None if the names do not tell."""
    numbers = pd.to_numeric(pd.Series(classes).str.replace(",", "."), errors="coerce")
    ranks = (
        numbers
        if numbers.notna().all()
        else pd.Series([_STAGE_OF.get(name.casefold()) for name in classes], dtype=float)
    )
    return (
        [classes[place] for place in ranks.argsort()]
        if ranks.notna().all() and ranks.is_unique
        else None
    )


def label_column(source: Source, settings: Settings) -> str:
    """Return the label's column, which from here on holds text."""
    if not (settings.label or source.name):
        raise CohortError(
            f"Name the column to predict with --label. The table has {listing(source.columns, 12)}."
        )
    name = source.find(settings.label or "diagnosis")
    source.columns[name] = numbers_as_text(source.columns[name])
    return name


def _given_order(found: list[str], settings: Settings, source: str, all_occur: bool) -> list[str]:
    known = [*found, *(() if all_occur else settings.classes)]
    classes = [find_class(name, known, source) for name in settings.classes]
    if len(set(classes)) < len(classes):
        raise CohortError(f"--classes names a class twice: {listing(classes)}.")
    return classes


def _order_needed(found: list[str]) -> CohortError:
    return CohortError(
        f"The order of the classes {listing(found)} is needed. Give it with --classes, mildest "
        "first."
    )


def stages_of(diagnoses: pd.Series, settings: Settings, source: Source) -> list[str]:
    """Return the diagnoses, mildest first, for a conversion label."""
    if source.name and not settings.label:
        return list(source.stages)
    found = sorted(diagnoses.dropna().unique())
    stages = _given_order(found, settings, "the diagnoses", all_occur=False) or natural_order(found)
    if stages is None:
        raise _order_needed(found)
    if unknown := [name for name in found if name not in stages]:
        raise CohortError(
            f"The diagnosis {listing(unknown)} is not among --classes, so it cannot be judged a "
            "conversion or a reversion. Add it in its place, or leave those cells blank."
        )
    return stages


def ordered_classes(
    labels: pd.Series, settings: Settings, data: Source, purpose: Purpose
) -> list[str]:
    """Return the classes to analyse, mildest first, with any positive one last."""
    source = f"column {labels.name!r}"
    found = sorted(labels.dropna().unique(), key=str.casefold)
    if settings.classes:
        classes = _given_order(found, settings, source, all_occur=True)
    elif data.name and not settings.label:
        classes = [name for name in DIAGNOSES if name in found]
    else:
        if len(named := [name for name in found if name.casefold() not in _NO_LABEL]) > 1:
            found = named
        classes = natural_order(found) or found
        follows_change = purpose == "markers" and settings.time and not settings.positive
        if follows_change and 1 < len(found) <= MAX_CLASSES and natural_order(found) is None:
            raise _order_needed(found)
    check_classes(classes, source.capitalize()[:1] + source[1:])
    if settings.positive is not None:
        positive = find_class(settings.positive, classes, source)
        if len(classes) > 2:
            raise CohortError(
                f"--positive needs two classes, but {source} has {listing(classes)}. Choose two "
                "with --classes."
            )
        classes = [name for name in classes if name != positive] + [positive]
    return classes
