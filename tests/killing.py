"""Kill runs at random moments, resume them, and compare their CSV files with an unbroken run's."""

import signal
import subprocess
import sys
import time

import numpy as np
from made_up import CLASSES, cohort

VISITS = "--id id --time month"
STAGES = f"{VISITS} --label dx --classes {','.join(CLASSES)}"
SELECT = "select --quick --budget 1000"
KINDS = {  # of outcome, each with the default blend
    "select": f"{SELECT} {STAGES}",
    "select, numbers, harmonised": (
        f"{SELECT} {VISITS} --label score0 --outcome number --site site --harmonise"
    ),
    "select, slopes": f"{SELECT} {VISITS} --label score0 --outcome slope",
    "select, times": (
        f"{SELECT} --label ending --duration months --event ill --competing dead --horizon 12,24"
    ),
}
CASES = {
    "value": f"value --budget 8000 {STAGES}",
    "value, XGBoost": f"value --model xgboost --budget 300 {STAGES}",
    **KINDS,
    "markers": f"markers --quick --budget 30 {STAGES}",
}


def table_for(options):
    """Return simulated visits of 70 subjects, or one row each if the options name a duration."""
    visits = cohort("continuum", 0, 70)
    if "--site" in options:
        sites = visits["id"] % 3
        return visits.assign(site=sites, score1=visits["score1"] + sites)
    if "--duration" not in options:
        return visits
    scores, rng = visits.query("month == 0").filter(like="score"), np.random.default_rng(0)
    ends = rng.exponential([60, 25, 80], (len(scores), 3))
    ends[:, 1] *= np.exp(-0.5 * scores["score0"].to_numpy())
    endings = np.array(["left", "ill", "dead"])[ends.argmin(axis=1)]
    return scores.assign(ending=endings, months=ends.min(axis=1))


def arguments(case, folder):
    """Return a case's command line but for `--out`, with its table written into `folder`."""
    name, *options = CASES[case].split()
    if not (data := folder / f"{case}.csv").exists():
        table_for(options).to_csv(data, index=False)
    return [name, data, *options]


def csv_files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.csv")}


def start(case, folder, out, *more):
    """Start a run, and return once it has claimed its folder."""
    command = [sys.executable, "-m", "cohortlens", *arguments(case, folder)]
    command += ["--out", folder / out, *more]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None and not (folder / out / "run.json").exists():
        time.sleep(0.01)
    return process


def finished(process):
    """Wait for a run, and return the seconds since it claimed its folder."""
    began = time.perf_counter()
    if process.wait():
        raise RuntimeError(f"{process.args} ended with status {process.returncode}")
    return time.perf_counter() - began


def trial(case, folder, n_kills, seed):
    """Kill `n_kills` runs once each, and resume each with another number of workers."""
    rng, seconds = np.random.default_rng(seed), finished(start(case, folder, "unbroken"))
    expected, same, attempt = csv_files(folder / "unbroken"), [], 0
    while len(same) < n_kills:
        process = start(case, folder, out := f"killed{(attempt := attempt + 1)}")
        time.sleep(rng.uniform(0, seconds))
        process.kill()
        if process.wait() == 0:  # too late to count
            seconds *= 0.8
            continue
        finished(start(case, folder, out, "--jobs", str(rng.choice([1, 3]))))
        same.append(csv_files(folder / out) == expected)
    return {"run": case, "kills": n_kills, "same bytes": sum(same) if expected else 0}


def same_on_cluster(case, folder, address):
    """Return whether a Dask cluster writes the bytes of the unbroken run that `trial` left."""
    finished(start(case, folder, "cluster", "--scheduler", address))
    return csv_files(folder / "cluster") == csv_files(folder / "unbroken") != {}


def interrupt(folder):
    """Press Ctrl-C during a long run. Return its exit status and the seconds that it took."""
    process = start("value", folder, "interrupted", "--budget", "5000000")
    time.sleep(1.5)
    process.send_signal(signal.SIGINT)
    began = time.perf_counter()
    return process.wait(), time.perf_counter() - began
