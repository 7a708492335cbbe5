"""The words `volumes`, `thickness` and `area`, which stand for all features of that measure."""

from collections.abc import Collection, Iterable

from cohortlens.cohort.source import Source
from cohortlens.errors import CohortError
from cohortlens.settings import Definition
from cohortlens.tables.table import bare
from cohortlens.vocabulary.regions import (
    ETIV,
    PLURALS,
    THICKNESS,
    VOLUME,
    by_measure,
    measure_called,
    measure_of,
)


def spelled_out(
    names: Iterable[str], brain_measures: Collection[str], columns: Iterable[str]
) -> tuple[str, ...]:
    """Replace each word by its measures, unless it names a column."""
    groups, found = by_measure(brain_measures), list[str]()
    for name in names:
        measure = measure_called(name)
        is_word = measure in groups and bare(name) not in map(bare, columns)
        found += groups[str(measure)] if is_word else [name]
    return tuple(found)


def with_words_spelled_out(settings: Definition, source: Source) -> Definition:
    """Spell out the options' words, and object where they do not go with `--measures`."""
    lists = {
        option: spelled_out(getattr(settings, option), source.brain_measures, source.columns)
        for option in ("features", "keep", "drop")
    }
    if source.scans:
        present = {
            *map(bare, source.columns),
            *map(bare, source.unread),
            *map(bare, source.aliases),
        }
        for name in (name for names in lists.values() for name in names):
            measure = measure_called(name) or measure_of(name)
            if measure and measure not in settings.measures and bare(name) not in present:
                raise CohortError(
                    f"{name!r} needs {measure} in --measures, which is "
                    f"{','.join(settings.measures)!r}."
                )
    return settings.model_copy(update=lists)


def require_measures(source: Source, settings: Definition) -> None:
    """Stop if a measure that was asked for is not there. Volumes alone are only the default."""
    if settings.measures == (VOLUME,):
        return
    held = by_measure(name for name in source.brain_measures if name != ETIV)
    if absent := [measure for measure in settings.measures if measure not in held]:
        source.require_tables([PLURALS[VOLUME]])
        own = source.tables_for.get(PLURALS[VOLUME])
        program = "aparcstats2table" + (" or asegstats2table" if absent[0] == VOLUME else "")
        raise CohortError(
            f"--measures asks for {absent[0]}, but no FreeSurfer output here holds it. Give "
            f"--volumes the subject folders, or tables made by {program} with --meas {absent[0]}."
            + (f" The download's {own} table may have it too." if own and not source.scans else "")
        )


def caution_about_unused(source: Source, settings: Definition, features: list[str]) -> None:
    """`--features age,volumes` leaves out the thickness, which is easily overlooked."""
    if settings.features and len(settings.measures) > 1:
        for measure in (name for name in settings.measures if name not in by_measure(features)):
            word = measure if measure == THICKNESS else PLURALS[measure]
            source.flow.note(
                f"--measures asks for {measure}, but --features names none, so it is not used. "
                f"The word {word!r} stands for all of it.",
                grave=True,
            )
