"""The small kernels against slow twins. Forests, logistic fits, SHAP and metrics have own files."""

import subprocess
import sys
from collections import Counter
from itertools import combinations
from pathlib import Path
from shutil import copytree, ignore_patterns

import numpy as np
import pytest
import twins
from made_up import simulated_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

import cohortlens
from cohortlens.kernels import coalitions, lanes, logistic
from cohortlens.kernels.jit import inner, kernel
from cohortlens.kernels.paths import survey
from cohortlens.kernels.trees import mean_of, predict_trees
from cohortlens.learners.base import Sample, Subsets
from cohortlens.learners.forest import Forest

SEEDS = range(5)


def some_subsets(rng, n, repeats=False):
    return Subsets.of([rng.choice(n, size, repeats) for size in rng.integers(1, n + 1, 12)])


def test_every_subset_of_a_size_is_equally_likely_whatever_came_before():
    members = coalitions.draw_subsets(5, np.arange(20_001) * 2, np.array([7], np.uint64))
    drawn = [tuple(sorted(pair)) for pair in members.reshape(-1, 2).tolist()]
    assert set(drawn) == set(combinations(range(5), 2))
    successions = Counter(zip(drawn[::2], drawn[1::2], strict=True))
    assert len(successions) == 100
    assert stats.chisquare(list(successions.values())).pvalue > 0.01


@pytest.mark.parametrize("seed", SEEDS)
def test_sorting_and_summing_subsets_match_loops(seed):
    rng = np.random.default_rng(seed)
    subsets, rename = some_subsets(rng, 9, repeats=True), rng.permutation(9).astype(np.uint32)
    parts, per_player, per_subset = subsets.parts(), rng.normal(size=9), rng.normal(size=(12, 2))
    times = np.array([np.bincount(part, minlength=9) for part in parts])
    assert_array_equal(
        coalitions.sort_subsets(*subsets, rename),
        np.concatenate([np.sort(rename[part]) for part in parts]),
    )
    assert_allclose(coalitions.sum_by_subset(*subsets, per_player), times @ per_player)
    assert_allclose(coalitions.sum_by_member(*subsets, per_subset, 9), times.T @ per_subset)


@pytest.mark.parametrize("seed", SEEDS)
def test_coalitions_expand_to_their_rows_unless_they_lack_classes(seed):
    rng = np.random.default_rng(seed)
    owned = np.split(rng.permutation(10), [1, 4, 5, 7])
    labels, players, needed = rng.integers(3, size=10), some_subsets(rng, 5), 2 + seed % 2
    bits = np.array([sum(1 << label for label in set(labels[rows])) for rows in owned])
    rows, offsets, usable = coalitions.rows_of_coalitions(players, Subsets.of(owned), bits, needed)
    expanded = [[row for player in part for row in owned[player]] for part in players.parts()]
    enough = [len(set(labels[part])) >= needed for part in expanded]
    assert usable.tolist() == enough
    assert [part.tolist() for part in Subsets(rows, offsets).parts()] == [
        part for part, kept in zip(expanded, enough, strict=True) if kept
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_prediction_depth_and_means_of_ensembles_match_recursion(seed):
    X, y = simulated_table(60, 4, 3, seed)
    rng = np.random.default_rng(seed)
    forests = [Forest(size).fit(Sample(X, y, np.ones(60), 3), seed).trees for size in (1, 3)]
    forests = [each._replace(missing_left=rng.random(each.feature.size) < 0.5) for each in forests]
    rows = np.where(rng.random((300, 4)) < 0.2, np.nan, X.repeat(5, axis=0)).astype(np.float32)
    expected = [[twins.output_of_trees(each, row) for row in rows] for each in forests]
    assert_allclose(predict_trees(mean_of(forests), rows), np.mean(expected, axis=0))
    assert survey(forests[1], np.arange(4)).depth == max(
        twins.depth_below(forests[1], root) for root in forests[1].roots
    )


@inner
def _mixed(a, b):
    return lanes.if_less(a, 0.5, 2 * a - b, 1 / (b + 3))


@kernel
def _try_lanes(numbers, whole, output):
    wide = _mixed(lanes.load(numbers, 1), lanes.repeated(lanes.load_tile(whole, 2)))
    lanes.store(output, 0, wide)
    top = lanes.largest(wide)
    place = lanes.lowest_bit(lanes.equal_bits(wide, top))
    return top, place, lanes.lane_at(wide, place), lanes.lane_sum(wide)


@kernel
def _chances(margins):
    for place in range(0, margins.size, lanes.TILE):
        lanes.store(margins, place, logistic._chance_of_error(lanes.load_tile(margins, place)))


def test_vectors_compute_as_numpy_does():
    numbers = np.random.default_rng(0).random(40, np.float32)
    whole, output = np.arange(10, dtype=np.int32), np.zeros(32, np.float32)
    a, b = numbers[1:33], np.tile(whole[2:], 4)
    expected = np.where(a < 0.5, 2 * a - b, 1 / (b + 3))
    found = _try_lanes(numbers, whole, output)
    assert_allclose(output, expected, rtol=1e-6)
    assert_allclose(
        found, [expected.max(), expected.argmax(), expected.max(), expected.sum()], rtol=1e-5
    )


def test_the_vector_sigmoid_is_as_exact_as_it_claims():
    margins = np.r_[np.linspace(-30, 30, 7998), -1e30, 1e30].astype(np.float32)
    _chances(chances := margins.copy())
    assert_allclose(chances, expit(-margins.astype(float)), rtol=0, atol=5e-7)


def test_editing_a_callee_in_another_file_empties_the_cache(tmp_path):
    package = tmp_path / "cohortlens"
    copytree(Path(cohortlens.__file__).parent, package, ignore=ignore_patterns("__pycache__"))
    code = (
        "import numpy as np; from cohortlens.kernels import coalitions, jit;"
        "print(jit.awaits_caching(coalitions.draw_subsets));"
        "print(coalitions.draw_subsets(99, np.array([0, 5]), np.ones(1, np.uint64)))"
    )

    def run():
        command = [sys.executable, "-B", "-c", code]
        return subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()

    cold, warm = run(), run()
    callee = package / "kernels/random.py"
    callee.write_text(callee.read_text().replace("uint64(30)", "uint64(29)"))
    edited = run()
    assert [cold[0], warm[0], edited[0]] == ["True", "False", "True"]
    assert cold[1] == warm[1] != edited[1]
