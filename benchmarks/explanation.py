"""Exact Tree SHAP against shap, shapiq, Woodelf and CatBoost's own values, on one core.

`python explanation.py deep shapes` runs only those parts. Times are CPU milliseconds for a whole
call, with set-up on both sides, except in the part `prepared`.
"""

import json
import pickle
import sys
import tempfile
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from explanation_cases import PARTS, REAL, Case, inputs, model_file
from harness import measure_process, peer_python, run_script, show, timed
from made_up import PUBLIC_DATA

import cohortlens as cl

LIBRARIES = ("scikit-learn", "xgboost-cpu", "lightgbm", "catboost")
PREPARED_ROWS = 50  # different ones, so that no cache holds a row's look-ups


def peers_of(part, case):
    if part == "prepared":
        return ["shap"]
    if part == "interactions":
        return ["shapiq", "woodelf"]
    return ["shap", "shapiq", "woodelf", *(["own"] if case.model == "catboost" else [])]


def least(function):
    """Return the result and the least time of a few calls. The first may have had to compile."""
    result, first = timed(function)
    return result, timed(function, repeats=1 if first > 0.2 else 5)[1]


def ours(part, model, rows, background):
    """Return the values of the first row and last output, and seconds by name."""
    if part != "prepared":
        options = {"n_jobs": 1, "interactions": part == "interactions"}
        result, seconds = least(partial(cl.explain, model, rows, background, **options))
        return result.values[0, :, -1], {"ours": seconds}
    explainer, set_up = least(partial(cl.Explainer, model, background, n_jobs=1))

    def one_by_one(check):
        return [explainer.explain(row[None], check=check) for row in rows]

    (results, bare), (_, checked) = (least(partial(one_by_one, check)) for check in (False, True))
    seconds = {"set-up": set_up, "ours": bare / len(rows), "ours, checked": checked / len(rows)}
    return results[0].values[0, :, -1], seconds


def compared(part, case, first, seconds, answers):
    """Return a row of the table. A peer that fails, or gives other values, is named in its note."""
    notes = [f"{peer}: {own['failure']}" for peer, own in answers.items() if "failure" in own]
    theirs = {peer: own.get("seconds", np.nan) for peer, own in answers.items()}
    row = case._asdict() | {name: 1000 * each for name, each in (seconds | theirs).items()}
    if "first" in (shap := answers.get("shap", {})):
        row["x shap"] = theirs["shap"] / seconds["ours"]
        if not (gap := np.abs(first - shap["first"]).max()) < 1e-4:
            notes.append(f"shap: off by {gap:.1g}")
    if "checked" in shap:
        row["x shap, both checked"] = shap["checked"] / seconds["ours, checked"]
    if part != "prepared":
        row["x fastest"] = np.fmin.reduce(list(theirs.values())) / seconds["ours"]
    return row | {"note": "; ".join(notes)}


def against_peers(part):
    pinned = (f"{name}=={version(name)}" for name in LIBRARIES)  # so that they read our pickles
    python = peer_python("shap", "shap", "shapiq", "woodelf-explainer", *pinned)
    cases = [case for case in PARTS[part] if case.table not in REAL or PUBLIC_DATA.is_dir()]
    jobs, own = [], []
    with tempfile.TemporaryDirectory() as folder:
        for number, case in enumerate(cases):
            path, data = model_file(case), Path(folder) / f"{number}.npz"
            asked = case._replace(rows=PREPARED_ROWS) if part == "prepared" else case
            rows, background = inputs(asked)
            np.savez(data, rows=rows, background=background)
            own.append(ours(part, pickle.loads(path.read_bytes()), rows, background))
            job = {"part": part, "model": str(path), "data": str(data)}
            jobs += [job | {"peer": peer} for peer in peers_of(part, case)]
        (listing := Path(folder) / "jobs.json").write_text(json.dumps(jobs))
        answers = iter(run_script(python, "peer_shap.py", listing))
    table = [
        compared(part, case, *mine, {peer: next(answers) for peer in peers_of(part, case)})
        for case, mine in zip(cases, own, strict=True)
    ]
    show(f"explanation_{part}_ms", table)


def batch(n_rows, n_jobs=1):
    case = Case("xgboost", "sim 5000x20x2", rows=n_rows)
    model, tables = pickle.loads(model_file(case).read_bytes()), inputs(case)
    cl.explain(model, tables[0][:9], tables[1])
    return timed(lambda: cl.explain(model, *tables, n_jobs=n_jobs), time.perf_counter)


def batches():
    """Wall time on one core and on all, and the memory beyond the rows, their copy and values."""
    table = []
    for n_rows in (100_000, 400_000):
        peak = measure_process("-c", f"import explanation; explanation.batch({n_rows}, -1)")[1]
        table.append({"rows": n_rows, "other MB": peak - 3 * n_rows * 20 * 8 / 2**20})
    (one, serial), (every, parallel) = batch(100_000), batch(100_000, -1)
    same = np.array_equal(one.values, every.values)
    table[0] |= {"one core, s": serial, "all cores, s": parallel, "same bits": same}
    show("explanation_batches", table)


def main(parts=()):
    for part in parts or (*PARTS, "batches"):
        if part not in (*PARTS, "batches"):
            sys.exit(f"There is no part {part!r}. Choose from: {', '.join(PARTS)}, batches.")
        batches() if part == "batches" else against_peers(part)


if __name__ == "__main__":
    main(sys.argv[1:])
