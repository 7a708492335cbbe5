"""Put a label column's classes in order."""

import pandas as pd

from cohortlens.errors import CohortError, listing
from cohortlens.limits import check_classes
from cohortlens.settings import Settings
from cohortlens.tables.cells import spelling_key

# Words whose clinical order is not in doubt, mildest first.
_STAGES = (
    "cn nc nl hc normal control controls healthy nondemented stable smci no false negative",
    "smc scd",
    "emci",
    "mci prodromal impaired",
    "lmci",
    "ad dementia demented pmci converter converted case yes true positive",
)
_STAGE_OF = {word: stage for stage, words in enumerate(_STAGES) for word in words.split()}


def find_class(name: str, classes: list[str], source: str) -> str:
    for known in classes:
        if spelling_key(known) == spelling_key(name):
            return known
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


def ordered_classes(labels: pd.Series, settings: Settings) -> list[str]:
    """Return the classes to analyse, mildest first, with any positive one last."""
    source, found = f"column {labels.name!r}", sorted(labels.dropna().unique(), key=str.casefold)
    if settings.classes:
        classes = [find_class(name, found, source) for name in settings.classes]
        if len(set(classes)) < len(classes):
            raise CohortError(f"--classes names a class twice: {listing(classes)}.")
    else:
        classes = natural_order(found) or found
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
