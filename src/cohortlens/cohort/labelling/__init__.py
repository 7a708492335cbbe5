"""Give the rows their labels: a class, a conversion, a number, a slope or a time to an event."""

from cohortlens.cohort.labelling.base import Labelled, Labeller
from cohortlens.cohort.labelling.classes import label_classes
from cohortlens.cohort.labelling.numbers import label_numbers, label_slopes
from cohortlens.cohort.labelling.times import label_times

__all__ = ["LABELLERS", "Labelled"]

LABELLERS: dict[str, Labeller] = {
    "class": label_classes,
    "number": label_numbers,
    "slope": label_slopes,
    "time": label_times,
}
