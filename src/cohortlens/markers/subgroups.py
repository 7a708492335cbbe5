"""Subgroups within each group of visits, by k-medoids, and whether to believe them."""

import kmedoids
import numpy as np
import pandas as pd

from cohortlens.arrays import Floats, Ints
from cohortlens.execution import Block, BlockOutput, Executor
from cohortlens.markers.explained import Explained
from cohortlens.markers.reference import References
from cohortlens.seeds import Seed
from cohortlens.stats.characteristics import compare_groups
from cohortlens.stats.contrasts import ALPHA
from cohortlens.stats.cosine import unit
from cohortlens.stats.privacy import LEAST_PEOPLE

LEAST_ROWS, MOST_CLUSTERED, MOST_K = 30, 400, 20
STABLE = 0.75
_MOST_K_TESTED = 5


def _distances(first: Floats, second: Floats) -> Floats:
    """Return cosine distances, each over the values that both rows have."""
    a, b = unit(np.nan_to_num(first)), unit(np.nan_to_num(second))
    lengths = (1 - a**2 @ np.isnan(second).T) * (1 - np.isnan(first) @ (b**2).T)
    return np.asarray(1 - a @ b.T / np.sqrt(np.maximum(lengths, 1e-12))).clip(0)


def medoids(distances: Floats, k: int, seed: Seed) -> Ints:
    found = kmedoids.fasterpam(distances, k, random_state=seed.state() % 2**31, n_cpu=1)
    return np.asarray(found.medoids, np.int64)


def silhouettes(distances: Floats, most_k: int, seed: Seed) -> dict[int, tuple[float, Ints]]:
    """Return the mean silhouette and the medoids for each k from 2."""
    results = {}
    for k in range(2, min(most_k, len(distances) // 5) + 1):
        centres = medoids(distances, k, seed)
        labels = np.unique(distances[:, centres].argmin(axis=1), return_inverse=True)[1].astype(
            np.uint64
        )
        results[k] = (
            kmedoids.silhouette(distances, labels, n_cpu=1)[0] if labels.any() else 0.0,
            centres,
        )
    return results


def jaccard_stability(distances: Floats, centres: Ints, n_resamples: int, seed: Seed) -> Floats:
    """Hennig's clusterboot: each cluster's mean best overlap with those of a resample."""
    k, generator = len(centres), seed.generator()
    labels = distances[:, centres].argmin(axis=1)
    total = np.zeros(k)
    seen = np.zeros(k)
    for resample in range(n_resamples):
        rows = np.unique(generator.integers(len(labels), size=len(labels)))
        part = distances[np.ix_(rows, rows)]
        shared = np.zeros((k, k))
        np.add.at(
            shared, (labels[rows], part[:, medoids(part, k, seed / resample)].argmin(axis=1)), 1
        )
        either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
        total = total + (shared / np.maximum(either, 1)).max(axis=1)
        seen = seen + shared.any(axis=1)
    return total / np.maximum(seen, 1)


def _cluster_block(vectors: Floats, seed: Seed, rows: Ints, n_resamples: int) -> BlockOutput:
    """Cluster a subsample, and assign every row to its nearest medoid."""
    sample = vectors[seed.generator().permutation(rows)[:MOST_CLUSTERED]]
    distances = _distances(sample, sample)
    by_k = silhouettes(distances, MOST_K, seed)
    centres = max(by_k.values(), key=lambda found: found[0])[1]
    return {
        "silhouettes": np.array([width for width, _ in by_k.values()]),
        "stability": jaccard_stability(distances, centres, n_resamples, seed / "resamples"),
        "labels": _distances(vectors[rows], sample[centres]).argmin(axis=1),
    }


def _separation_block(
    shared: References, seed: Seed, which: int, groups: list[tuple[int, int]]
) -> BlockOutput:
    """Return the best silhouette of each group, in the real rows (set 0) or in one set of twins."""
    vectors, labels, predicted = shared
    widths = []
    for true, called in groups:
        rows = vectors[which, (labels == true) & (predicted[which] == called)][:MOST_CLUSTERED]
        by_k = silhouettes(_distances(rows, rows), _MOST_K_TESTED, seed)
        widths.append(max((width for width, _ in by_k.values()), default=np.nan))
    return {"widths": np.array(widths)}


def against_references(
    sets: References, groups: list[tuple[int, int]], seed: Seed, executor: Executor
) -> pd.DataFrame:
    """Return each group's `separation`, its references' mean, and a p corrected over the groups."""
    blocks = [
        Block(_separation_block, sets, seed / which, (which, groups))
        for which in range(len(sets[0]))
    ]
    widths = pd.DataFrame([result["widths"] for result in executor.run_all(blocks)])
    excess = ((widths - widths.mean()) / widths.std()).fillna(-np.inf).to_numpy()
    p = np.mean(excess.max(axis=1)[:, None] >= excess[0], axis=0)
    return pd.DataFrame(
        {"separation": widths.iloc[0], "reference_separation": widths.iloc[1:].mean(), "p": p}
    )


def find_subgroups(
    explained: Explained,
    candidates: Ints,
    sets: References | None,
    n_resamples: int,
    seed: Seed,
    executor: Executor,
) -> tuple[dict[str, pd.DataFrame], Floats]:
    """Cluster the `candidates` of each group. Return tables, and each row's claimed subgroup."""
    groups = {group: np.intersect1d(rows, candidates) for group, rows in explained.groups().items()}
    groups = {group: rows for group, rows in groups.items() if len(rows) >= LEAST_ROWS}
    membership = np.full(len(explained.labels), np.nan)
    vectors = explained.vectors_of(explained.measured_shap)
    if not groups:
        return {}, membership
    blocks = [
        Block(_cluster_block, vectors, seed / group[0] / group[1], (rows, n_resamples))
        for group, rows in groups.items()
    ]
    with executor.part(0, 0.5):
        results = list(executor.run_all(blocks))
    summary = pd.DataFrame(
        {
            "group": list(map(explained.name_of, groups)),
            "rows": list(map(len, groups.values())),
            "best_k": [len(result["stability"]) for result in results],
            "silhouette": [result["silhouettes"].max() for result in results],
            "least_jaccard": [result["stability"].min() for result in results],
        }
    )
    claimed = summary["least_jaccard"] >= STABLE
    if sets is not None:
        with executor.part(0.5, 1):
            summary = summary.join(
                against_references(sets, list(groups), seed / "references", executor)
            )
        claimed &= summary["p"] <= ALPHA
    people = [
        pd.Series(explained.subjects[rows]).groupby(result["labels"]).nunique()
        for rows, result in zip(groups.values(), results, strict=True)
    ]
    n_large = pd.Series([np.sum(counts >= LEAST_PEOPLE) for counts in people])
    claimed &= n_large > 1  # a few outliers are no subgroup
    summary["k"] = n_large.where(claimed, 1)

    widths, scores = [], []
    for name, rows, result, is_claimed in zip(
        summary["group"], groups.values(), results, claimed, strict=True
    ):
        curve = [0, *result["silhouettes"]]
        widths.append(
            pd.DataFrame({"group": name, "k": range(1, len(curve) + 1), "silhouette": curve})
        )
        described = _raw_scores(explained.features.take(rows), explained.subjects[rows], result)
        scores.append(described.assign(group=name, claimed=is_claimed))
        membership[rows] = result["labels"] + 1 if is_claimed else np.nan
    return {
        "subgroups": summary,
        "silhouettes": pd.concat(widths, ignore_index=True),
        "subgroup_scores": pd.concat(scores, ignore_index=True),
    }, membership


def _raw_scores(features: pd.DataFrame, subjects: Ints, clusters: BlockOutput) -> pd.DataFrame:
    """Describe the clusters by their raw scores. These made them, so no p is a test."""
    labels, rows = clusters["labels"], []
    for name, column in features.select_dtypes("number").items():
        p = compare_groups(column, labels)[1]
        for cluster in np.unique(labels):
            members = labels == cluster
            own, jaccard = column[members], clusters["stability"][cluster]
            counts = own.size, own.count(), np.unique(subjects[members][own.notna()]).size
            sd = own.std(ddof=int(own.count() > 1))
            rows.append((name, cluster + 1, *counts, jaccard, own.mean(), sd, p))
    sizes = ["rows", "measured", "subjects"]  # all its rows, those with the score, and their people
    return pd.DataFrame(
        rows, columns=["feature", "subgroup", *sizes, "jaccard", "mean", "sd", "descriptive_p"]
    )
