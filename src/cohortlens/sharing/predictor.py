"""A run's predictor as it may be passed on, and how far its predictions moved."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cohortlens.arrays import Bools, Floats, Ints
from cohortlens.cohort.comparison import Profile
from cohortlens.errors import CohortError
from cohortlens.learners.averaging import AveragingForest
from cohortlens.learners.encoding import Encoder
from cohortlens.learners.filling import filled
from cohortlens.learners.predictor import Predictor
from cohortlens.outcomes import Outcome
from cohortlens.results import MarkersResults, PaperResults, SelectResults
from cohortlens.seeds import Seed
from cohortlens.sharing.background import summarised
from cohortlens.sharing.models import Learnt, shared_model


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The rows that a run's model was trained on, as far as the run has kept them."""

    features: pd.DataFrame
    encoded: Floats  # with any gaps filled
    people: Ints
    kept: Bools  # False for a removed subject's rows
    reference: Ints  # the rows that explanations compare with, one per person

    @classmethod
    def of(
        cls, results: SelectResults | MarkersResults, predictor: Predictor, known: Profile
    ) -> "TrainingRows":
        if isinstance(results, PaperResults):
            return cls._of_background(results, predictor, known)
        table = results.tables.measurements
        shuffled = results.tables.predictions.sample(frac=1, random_state=Seed(0).generator())
        chosen, kept = shuffled.drop_duplicates("subject"), np.ones(len(table), bool)
        if isinstance(results, SelectResults):
            values = results.tables.values
            kept = table["subject"].isin(values["subject"][values["kept"]]).to_numpy()
        else:  # its forests take the classes to be equally common, and so does its background
            chosen = chosen.groupby("label").head(max(chosen["label"].value_counts().min(), 5))
        features = inputs = table[predictor.columns]
        if predictor.harmoniser:
            assert isinstance(results, SelectResults)
            assert results.tables.harmonised_measurements is not None
            inputs = results.tables.harmonised_measurements
        people = pd.factorize(table["subject"])[0]
        reference = chosen.index.to_numpy()[: len(predictor.background)]
        encoded = predictor.transform(inputs)
        if isinstance(results, MarkersResults):  # as its forests filled them
            labels = pd.factorize(results.tables.predictions["label"])[0]
            encoded = filled(encoded, labels, Seed(0).generator())
        return cls(features, encoded, people, kept, reference)

    @classmethod
    def _of_background(
        cls, results: PaperResults, predictor: Predictor, known: Profile
    ) -> "TrainingRows":
        """The published protocol keeps only its test set's rows, and the model's background."""
        if results.cohort.n_rows > results.cohort.n_subjects:
            raise CohortError(
                "A run of --protocol paper does not record whose rows trained its model, so with "
                "several rows per subject it cannot be exported. Use the default protocol."
            )
        rows, everyone = predictor.background, np.arange(len(predictor.background))
        features = _decoded(rows, _encoder(predictor), known)
        return cls(features, rows, everyone, np.ones(len(rows), bool), everyone)


def _encoder(predictor: Predictor) -> Encoder:
    assert isinstance(predictor.transform, Encoder)
    return predictor.transform


def _decoded(rows: Floats, encoder: Encoder, known: Profile) -> pd.DataFrame:
    numbers, columns = rows * encoder.spread + encoder.centre, {}
    for place, (name, levels) in enumerate(encoder.categories.items()):
        own = numbers[:, encoder.column_of_output == place]
        if levels is None:
            columns[name] = pd.Series(own[:, 0])
            continue
        others = [level for level in known[name]["levels"] if level not in levels]
        names = np.array([*levels, others[0] if len(others) == 1 else None])
        places = np.where(own.max(axis=1) > 0.5, own.argmax(axis=1), -1)
        columns[name] = pd.Series(names[places], dtype="str")
    return pd.DataFrame(columns)


def _rare_columns(encoder: Encoder, known: Profile) -> Bools:
    """Mark each indicator of a rare category, or that sets apart nothing but rare ones."""
    marks = []
    for name, levels in encoder.categories.items():
        common = known[name].get("levels", ())
        marks += [
            bool(level) and (level not in common or len(common) < 2) for level in levels or [""]
        ]
    return np.array(marks)


def _without(encoder: Encoder, blanked: Bools) -> Encoder:
    """Give these indicators names that match no category, so that they are always zero."""
    places, categories = iter(range(blanked.size)), {}
    for name, levels in encoder.categories.items():
        own = zip(levels or [""], places, strict=False)
        renamed = [f"(withheld {place})" if blanked[place] else level for level, place in own]
        categories[name] = levels and renamed
    fill, centre = (np.where(blanked, 0, each) for each in (encoder.fill, encoder.centre))
    return Encoder(
        categories, fill, centre, np.where(blanked, 1, encoder.spread), encoder.keeps_gaps
    )


@dataclass(frozen=True, eq=False)
class Shared:
    """An exported predictor.

    Attributes:
        changes: Per training row, the largest change in a risk, or that in the predicted number.
        blanked_features: Those with a category that the model no longer knows.
    """

    predictor: Predictor
    changes: Floats
    blanked_features: list[str]


def shared_predictor(
    predictor: Predictor, rows: TrainingRows, known: Profile, outcome: Outcome, as_it_is: bool
) -> Shared:
    """`known` lists the common categories. A model that is safe `as_it_is` has no others."""
    encoder = _encoder(predictor)
    blanked = _rare_columns(encoder, known) & (not as_it_is)
    usual = np.where(blanked, (encoder.fill - encoder.centre) / encoder.spread, rows.encoded)
    learnt = Learnt(usual[rows.kept], rows.people[rows.kept], blanked)
    if as_it_is:  # no leaf is counted, and a removed subject's values are theirs too
        learnt = Learnt(usual, rows.people, blanked)
    encoded = rows.encoded * ~blanked
    model, background = shared_model(predictor.model, learnt), summarised(encoded[rows.reference])
    if isinstance(model, AveragingForest):
        model = replace(model, background=background)
        gaps = np.isnan(encoder(rows.features))  # the background's change shows only in these
        usual, encoded = (np.where(gaps, np.nan, each) for each in (usual, encoded))
    # Built field by field, so that no new part of a predictor is passed on unseen.
    shared = Predictor(
        columns=predictor.columns,
        transform=_without(encoder, blanked),
        model=model,
        calibrator=predictor.calibrator,
        background=background,
        threshold=predictor.threshold,
        harmoniser=predictor.harmoniser,  # it knows only sites of five people or more
        replicates=tuple(shared_model(model, learnt) for model in predictor.replicates),
    )
    # A rare category's own effect would describe its few members, so it is no part of the change.
    before = predictor.calibrator(predictor.model.predict(usual))
    after = shared.calibrator(shared.model.predict(encoded))
    changes = np.abs(after - before)[:, int(outcome.times is not None) :].max(axis=1)
    places = np.unique(encoder.column_of_output[blanked])
    return Shared(shared, changes, [predictor.columns[place] for place in places])
