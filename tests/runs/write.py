"""Write this format version's small simulated runs. Those of released versions never change."""

import os
import shutil
import tempfile
from pathlib import Path

import cohortlens as cl
from cohortlens.store.identity import FORMAT_VERSION

target = Path(__file__).resolve().parent / f"format_{FORMAT_VERSION}"
target.mkdir()
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    cl.simulate("simulated", subjects=150, seed=2)
    options = {"features": "MMSE,LDELTOTAL,sex,Left-Hippocampus", "quick": True, "budget": 200}
    cl.run_valuation("simulated/adni", target / "value", **options)
    cl.run_selection("simulated/adni", target / "select", external="simulated/aibl", **options)
    cl.predict(target / "select", "simulated/aibl", target / "predict")
    few = {"features": "MMSE,FAQ,LDELTOTAL", "where": "age < 72", "quick": True, "budget": 20}
    cl.run_markers("simulated/adni", target / "markers", **few)
    os.chdir(target)
for run in target.iterdir():
    config = run / "config.toml"
    config.write_text(config.read_text().replace(f"{Path(scratch).resolve()}/", ""))
    shutil.rmtree(run / "figures", ignore_errors=True)  # `report` draws these again
    for derived in (*run.glob("*.html"), *run.glob("*.sqlite"), *run.glob(".lock")):
        derived.unlink()
