"""Kill runs at random moments, resume them, and compare their CSV files with an unbroken run's."""

import signal
import subprocess
import sys
import time

import numpy as np
from made_up import CLASSES, cohort

CASES = {
    "value": ["value", "--budget", "8000"],
    "value, XGBoost": ["value", "--model", "xgboost", "--budget", "300"],
    "select": ["select", "--quick", "--budget", "1000"],
    "markers": ["markers", "--quick", "--budget", "30"],
}


def csv_files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.csv")}


def start(case, folder, out, *more):
    """Start a run, and return once it has claimed its folder."""
    if not (data := folder / "visits.csv").exists():
        cohort("continuum", 0, 70).to_csv(data, index=False)
    name, *options = CASES[case]
    columns = ["--id", "id", "--time", "month", "--label", "dx", "--classes", ",".join(CLASSES)]
    command = [
        sys.executable,
        "-m",
        "cohortlens",
        name,
        data,
        *columns,
        *options,
        "--out",
        folder / out,
        *more,
    ]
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


def interrupt(folder):
    """Press Ctrl-C during a long run. Return its exit status and the seconds that it took."""
    process = start("value", folder, "interrupted", "--budget", "5000000")
    time.sleep(1.5)
    process.send_signal(signal.SIGINT)
    began = time.perf_counter()
    return process.wait(), time.perf_counter() - began
