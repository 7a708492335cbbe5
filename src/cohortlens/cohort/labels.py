"""Merge a label column's classes, and put them in order."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cohortlens.cohort.model import Flow, Purpose
from cohortlens.cohort.source import DIAGNOSES, Source
from cohortlens.errors import CohortError, listing
from cohortlens.limits import MAX_CLASSES, check_classes
from cohortlens.settings import Definition
from cohortlens.tables.cells import numbers_as_text
from cohortlens.tables.numbers import number_of
from cohortlens.tables.reading import OPTION, Reading
from cohortlens.tables.spelling import NO_NUMBER, spelled_as, spelling_key

# Words whose clinical order is not in doubt, mildest first.
_STAGES = (
    "cn cu nc nl hc ctl ctrl normal cognitivelynormal control controls healthy healthycontrol "
    "unimpaired stable smci no n false negative neg - none absent alive censored low",
    "smc scd",
    "emci",
    "mci mildcognitiveimpairment prodromal impaired",
    "lmci",
    "mild",
    "moderate medium",
    "pmci converter converted conversion progressor progressed progressive decliner",
    "ad alzheimer alzheimers alzheimersdisease dementia demented demence demenz case patient "
    "yes y true positive pos p + present event severe high",
)
_STAGE_OF = {word: stage for stage, words in enumerate(_STAGES) for word in words.split()}
_NO_LABEL = (*NO_NUMBER, "-4", "-9", "-99", "-999", "-9999", "999")
_DEATH = re.compile(
    r"\b(dead|death|died|deceased|exitus|tot|tod|verstorben|decede|deces|mort[oe]?|fallecido|"
    r"overleden)\b"
)
_LEFT = re.compile(r"withdr[ae]wn?|drop(ped)?.?out|lost( to follow.?up)?|moved( away)?")
_NEGATION = re.compile(r"(non|not|no|un|without)(?=.)")


class ClassOrder(NamedTuple):
    """The classes, mildest first if they are `ordered`, and else by the alphabet."""

    names: list[str]
    ordered: bool


def _letters(name: str) -> str:
    key = spelling_key(name)
    return re.sub(r"[\W_]", "", key) or key


def is_death(name: str) -> bool:
    key = spelling_key(name).replace("_", " ")
    return bool(_DEATH.search(key)) and not re.match(r"(non|not|no)\b", key)


def is_no_label(name: str) -> bool:
    return spelling_key(name) in _NO_LABEL


def has_left(name: str) -> bool:
    return _LEFT.fullmatch(spelling_key(name)) is not None


def class_named(name: str, classes: list[str], reading: Reading | None = None) -> str | None:
    """Return the class that the user means, by any spelling, or by its code in the file."""
    codes = [pair for pair in reading.categories if pair[1] in classes] if reading else []
    for pairs in ([(known, known) for known in classes], codes):
        if found := spelled_as([name], pairs):
            return found[name]
    stage = _STAGE_OF.get(name.casefold(), -1)
    same = [known for known in classes if _STAGE_OF.get(_letters(known)) == stage]
    return same[0] if name.upper() in ("AD", "NL", "NC") and len(same) == 1 else None


def find_class(name: str, classes: list[str], source: str, reading: Reading | None = None) -> str:
    """Like `class_named`, for a class that must be there."""
    if (found := class_named(name, classes, reading)) is None:
        raise CohortError(f"There is no class {name!r} in {source}. It has {listing(classes)}.")
    return found


def _rank(name: str, others: list[str]) -> float:
    word = _letters(name)
    if word in _STAGE_OF:
        return _STAGE_OF[word]
    if is_death(name):
        return len(_STAGES)
    if (denied := _NEGATION.match(word)) and _STAGE_OF.get(word[denied.end() :]):
        return 0
    # Of two classes, one that denies the other comes first.
    if len(others) == 1:
        other = _letters(others[0])
        for first, second, rank in ((word, other, 0), (other, word, 1)):
            if _NEGATION.match(first) and re.fullmatch(
                _NEGATION.pattern + re.escape(second), first
            ):
                return rank
        if _STAGE_OF.get(other) == 0 and not _NEGATION.match(word):  # a control, and anything else
            return 1
    return np.nan


def natural_order(classes: list[str]) -> list[str] | None:
    """Order numbers, or well-known diagnoses. None if the names do not tell."""
    ranks = np.array([number_of(name) for name in classes])
    if np.isnan(ranks).any():
        ranks = np.array(
            [_rank(name, [c for c in classes if c != name]) for name in classes], float
        )
    if np.isnan(ranks).any() or np.unique(ranks).size < ranks.size:
        return None
    return [classes[place] for place in ranks.argsort()]


def _known_order(found: list[str], reading: Reading | None) -> list[str] | None:
    """Order by a declared ranking, else by the names, else by codes that are not the alphabet's."""
    if len(found) > MAX_CLASSES:
        return None
    listed = [name for name in reading.levels if name in found] if reading else []
    if reading is None or len(listed) < len(found) or "categories" in reading.guessed:
        return natural_order(found)
    if reading.ordered:
        return listed
    by_alphabet = listed in (sorted(listed), sorted(listed, key=str.casefold))
    return natural_order(found) or (None if by_alphabet else listed)


def label_column(source: Source, settings: Definition) -> str:
    if not (settings.label or source.name):
        raise CohortError(
            f"Name the column to predict with --label. The table has {listing(source.columns, 12)}."
        )
    return source.find(settings.label or "diagnosis")


class Labels(NamedTuple):
    """Each row's class after any merging, and the classes' order if the data tells it."""

    values: pd.Series
    order: list[str] | None
    reading: Reading | None

    @property
    def found(self) -> list[str]:
        return sorted(self.values.dropna().unique(), key=str.casefold)


def read_labels(source: Source, settings: Definition, all_occur: bool = True) -> Labels:
    """Return the label as text. Unless `all_occur`, `--merge` may name classes that are absent."""
    name = label_column(source, settings)
    source.readings.require([name])
    values, reading = numbers_as_text(source.columns[name]), source.readings.used.get(name)
    found = sorted(values.dropna().unique())
    named = [each for each in found if not is_no_label(each) and not has_left(each)]
    if source.name and name == "diagnosis":
        order: list[str] | None = list(source.stages)
    else:
        order = _known_order(named if len(named) > 1 else found, reading)
    merged: dict[str, str] = {}
    for text in settings.merge:
        new, _, members = (part.strip() for part in text.partition("="))
        for member in filter(None, map(str.strip, members.split(","))):
            if not all_occur and class_named(member, found, reading) is None:
                continue
            old = find_class(member, found, f"column {name!r}", reading)
            if merged.setdefault(old, new) != new:
                raise CohortError(f"--merge puts the class {old!r} into two classes.")
            change = f"merged: the class {old!r} into {new!r}"
            source.readings.record(name, change, values.eq(old).sum(), OPTION)
    if merged:
        values = values.replace(merged)
        renamed = [merged.get(each, each) for each in order or named]
        distinct = list(dict.fromkeys(renamed))
        # Classes that were not neighbours leave the merged one without a place.
        in_place = order and renamed == sorted(renamed, key=distinct.index)
        order = distinct if in_place else natural_order(distinct)
    return Labels(values, order, reading)


def _given_order(labels: Labels, settings: Definition, source: str, all_occur: bool) -> list[str]:
    found, reading = labels.found, labels.reading
    classes = [
        find_class(name, found, source, reading)
        if all_occur
        else class_named(name, found, reading) or name
        for name in settings.classes
    ]
    if len(set(classes)) < len(classes):
        raise CohortError(f"--classes names a class twice: {listing(classes)}.")
    return classes


def note_classes_left(left: list[str], classes: Sequence[str], flow: Flow) -> None:
    """Name the classes that exclusions have emptied, and stop if too few remain."""
    check_classes(left, "After the exclusions, the label")
    if empty := [name for name in classes if name not in left]:
        flow.note(f"No row of class {listing(empty)} is left.")


def order_needed(found: list[str]) -> CohortError:
    return CohortError(
        f"The order of the classes {listing(found)} is needed. Give it with --classes, mildest "
        "first."
    )


def stages_of(labels: Labels, settings: Definition) -> list[str]:
    """Return the diagnoses, mildest first, for a conversion label. Death or leaving is none."""
    ends_in_death = is_death(settings.to or "")

    def is_stage(name: str) -> bool:
        return not has_left(name) and (ends_in_death or not is_death(name))

    found = list(filter(is_stage, labels.found))
    stages = _given_order(labels, settings, "the diagnoses", all_occur=False) or labels.order
    if stages is None:
        raise order_needed(found)
    if unknown := [name for name in found if name not in stages]:
        raise CohortError(
            f"The diagnosis {listing(unknown)} is not among --classes, so it cannot be judged a "
            "conversion or a reversion. Add it in its place, or leave those cells blank."
        )
    return list(filter(is_stage, stages))


def ordered_classes(
    labels: Labels, settings: Definition, data: Source, purpose: Purpose
) -> ClassOrder:
    """Return the classes to analyse, mildest first, with any positive one last."""
    source, found, ordered = f"column {labels.values.name!r}", labels.found, True
    if settings.classes:
        classes = _given_order(labels, settings, source, all_occur=True)
    elif data.is_built_in and labels.values.name == "diagnosis" and labels.order:
        minor = set(data.stages) - set(DIAGNOSES)
        classes = [name for name in labels.order if name in found and name not in minor]
    else:
        if len(named := [name for name in found if not is_no_label(name)]) > 1:
            found = named
        classes = [name for name in labels.order or () if name in found]
        if len(classes) < len(found):
            classes, ordered = found, False
    follows_change = purpose == "markers" and bool(settings.time)
    alive = [name for name in classes if not is_death(name)]
    if purpose == "markers" and "months" in data.visits and len(alive) > 1:
        classes = alive
    check_classes(classes, source.capitalize()[:1] + source[1:])
    if settings.positive is not None:
        positive = find_class(settings.positive, classes, source, labels.reading)
        if len(classes) > 2:
            raise CohortError(
                f"--positive needs two classes, but {source} has {listing(classes)}. Choose two "
                "with --classes, or join some with --merge."
            )
        return ClassOrder([name for name in classes if name != positive] + [positive], True)
    if not ordered and follows_change:
        raise order_needed(classes)
    return ClassOrder(classes, ordered)
