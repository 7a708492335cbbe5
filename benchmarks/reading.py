"""Reading simulated downloads, against a plain read of the same files."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import measure_command, measure_process, show, timed
from made_up import PUBLIC_DATA

import cohortlens as cl
from cohortlens.cohort.freesurfer.collect import merge_named, scans_at


def adnimerge(folder):
    """Return a file of 16,000 rows and 116 columns, like the real one."""
    table = pd.read_csv(
        next((cl.simulate(folder / "sim", subjects=2500) / "adni").glob("ADNIMERGE*")),
        low_memory=False,
    ).head(16_000)
    filler = {
        f"OTHER{number}": table.iloc[:, 16 + number % 13] for number in range(116 - table.shape[1])
    }
    pd.concat([table, pd.DataFrame(filler)], axis=1).to_csv(
        path := folder / "ADNIMERGE.csv", index=False
    )
    return path


def nacc(folder, n_rows=200_000, n_columns=1000):
    rng, visit = np.random.default_rng(0), np.arange(n_rows) % 4
    table = pd.DataFrame(
        {
            "NACCID": [f"NACC{row // 4:06d}" for row in range(n_rows)],
            "VISITYR": 2010 + visit,
            "VISITMO": 5,
            "VISITDAY": 9,
            "NACCUDSD": np.minimum(
                4, 1 + 2 * (np.arange(n_rows) // 4 % 2) + visit * (rng.random(n_rows) < 0.3)
            ),
            "NACCAGE": 70 + visit,
            "SEX": 1 + np.arange(n_rows) // 4 % 3 // 2,
            "NACCNE4S": np.arange(n_rows) // 4 % 3,
            **{
                name: rng.integers(26, size=n_rows)
                for name in ("NACCMMSE", "LOGIMEM", "MEMUNITS", "MOCATOTS")
            },
        }
    )
    n_other = n_columns - table.shape[1]
    others = [",".join(rng.choice(["-4", "0", "1", "88"], n_other)) for _ in range(500)]
    header, *lines = table.to_csv(index=False).splitlines()
    with (path := folder / "investigator_nacc.csv").open("w") as file:
        print(header, *(f"V{number}" for number in range(n_other)), sep=",", file=file)
        file.writelines(f"{line},{others[row % 500]}\n" for row, line in enumerate(lines))
    return path


def omics(folder, n_rows=580, n_columns=20_000):
    """Return a file of 75 MB, of which a study wants ten columns."""
    rng = np.random.default_rng(0)
    with (path := folder / "omics.csv").open("w") as file:
        print("id", "dx", *(f"g{number}" for number in range(n_columns)), sep=",", file=file)
        for row in range(n_rows):
            levels = map("{:.3f}".format, rng.normal(size=n_columns))
            print(f"S{row:04d}", ("CN", "AD")[row % 2], ",".join(levels), sep=",", file=file)
    return path


def few_of_many(path):
    options = {"id": "id", "label": "dx", "features": [f"g{n}" for n in range(0, 20_000, 2000)]}
    load = f"import cohortlens as cl; cl.load_cohort({str(path)!r}, **{options!r})"
    return compare(
        "10 of 20,000 columns",
        lambda: cl.load_cohort(path, **options),
        lambda: pd.read_csv(path, usecols=["id", "dx", *options["features"]]),
        3,
        measure_process("-c", load)[1],
    )


def subject_folders(folder, count=2000):
    stats = PUBLIC_DATA / "freesurfer/v7/sub-01/stats"
    for number in range(count):
        (target := folder / f"subjects/sub-{number}/stats").mkdir(parents=True)
        for name in ("aseg.stats", "lh.aparc.stats", "rh.aparc.stats"):
            (target / name).write_bytes((stats / name).read_bytes())
    return folder / "subjects"


def compare(name, ours, plain, repeats, peak=np.nan):
    seconds = [timed(read, time.perf_counter, repeats)[1] for read in (ours, plain)]
    return {
        "input": name,
        "ours": seconds[0],
        "plain read": seconds[1],
        "ratio": seconds[0] / seconds[1],
        "peak MB": peak,
    }


def main():
    with tempfile.TemporaryDirectory() as name:
        merged, wide, subjects = (make(Path(name)) for make in (adnimerge, nacc, subject_folders))
        peak = measure_command("inspect", wide)[1]
        show(
            "reading",
            [
                compare(
                    "ADNIMERGE",
                    lambda: cl.load_cohort(merged),
                    lambda: pd.read_csv(merged, low_memory=False),
                    5,
                ),
                compare("NACC", lambda: cl.load_cohort(wide), lambda: pd.read_csv(wide), 1, peak),
                few_of_many(omics(Path(name))),
                compare(
                    "subject folders",
                    lambda: merge_named(scans_at([subjects])),
                    lambda: [path.read_text() for path in subjects.glob("*/stats/*.stats")],
                    5,
                ),
            ],
        )
