import numpy as np
import pytest

from cohortlens.stats.privacy import fewest_people, shared_range, withheld


@pytest.mark.parametrize(
    ("people", "expected"),
    [
        ([50, 5, 0], [0, 0, 0]),
        ([50, 20, 4, 0], [0, 1, 1, 0]),
        ([50, 20, 3, 3], [0, 1, 1, 1]),
        ([[30, 2], [20, 0], [40, 9], [50, 50]], [1, 0, 1, 0]),
        ([], []),
    ],
)
def test_a_small_part_goes_with_the_smallest_that_hides_it(people, expected):
    assert withheld(people).tolist() == expected


def test_subtraction_never_leaves_a_small_remainder():
    for people in np.random.default_rng(0).integers(0, 12, (500, 4, 2)):
        rest = people[withheld(people)].sum(axis=0)
        assert ((rest == 0) | (rest >= 5) | (people.max(axis=0) < 5)).all()


def test_a_range_counts_people_and_not_visits():
    values, subjects = [*range(20), *[999] * 9, np.nan], [*range(20), *[20] * 9, 21]
    assert shared_range(values, subjects) == (4, 16)
    assert shared_range(values[-12:], subjects[-12:]) is None


def test_the_fewest_people_are_those_with_the_most_visits():
    assert [fewest_people(rows, [1, 6, 3, 1]) for rows in (0, 1, 6, 7, 10)] == [0, 1, 1, 2, 3]
