"""Write a run's files."""

import json
from pathlib import Path

from cohortlens.errors import CohortError, listing
from cohortlens.results import Results
from cohortlens.store.sheets import to_csv

_TOP_LEVEL = ("values", "predictions", "shap")


def require_empty(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise CohortError(f"The output folder {str(folder)!r} is a file.")
    if folder.exists() and (found := sorted(path.name for path in folder.iterdir())):
        raise CohortError(
            f"The output folder {str(folder)!r} holds other files ({listing(found, 3)}). Choose a "
            "new or empty one."
        )


def write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_results(folder: Path, results: Results) -> None:
    write_file(folder / "config.toml", results.settings.to_toml().encode())
    for name, table in results.tables.items():
        write_file(folder / ("" if name in _TOP_LEVEL else "tables") / f"{name}.csv", to_csv(table))
    write_file(folder / "summary.json", json.dumps(results.summary, indent=2).encode())
