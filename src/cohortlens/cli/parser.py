"""The commands and their options. Nothing here loads NumPy, so help is quick."""

import argparse
from pathlib import Path
from typing import Any

from cohortlens.settings import SETTINGS_OF, Definition
from cohortlens.settings.fields import option_name
from cohortlens.settings.studies import options_of
from cohortlens.version import __version__

_DATA = "a table (CSV, xlsx, Parquet, SPSS, Stata, SAS, R) or a cohort's download"
_RUN = "a finished select or markers run"
_GROUP_TITLES = {"external": "external check", "events": "time to an event"}


def _add_settings(command: Any, kind: type[Definition]) -> dict[str, Any]:
    """Add the options of these settings, and return their sections."""
    sections: dict[str, Any] = {}
    for name in options_of(kind):
        field = kind.model_fields[name]
        extra: Any = field.json_schema_extra
        if extra is None:  # only Python can give it
            continue
        if extra["group"] not in sections:
            sections[extra["group"]] = command.add_argument_group(
                _GROUP_TITLES.get(extra["group"], extra["group"])
            )
        how: dict[str, Any] = {"metavar": extra["metavar"], "help": field.description}
        if field.annotation is bool:
            how = {"action": "store_true", "default": None, "help": field.description}
        elif field.default == ():
            lists_names = extra["metavar"].startswith("A,B")
            how |= (
                {"action": "extend", "type": lambda names: names.split(",")}
                if lists_names
                else {"action": "append", "help": f"{field.description} (repeatable)"}
            )
        sections[extra["group"]].add_argument(option_name(name), dest=name, **how)
    return sections


def _add_jobs(section: Any) -> None:
    section.add_argument(
        "--jobs", type=int, default=-1, metavar="N", help="workers (default: all cores)"
    )


def _add_workers(section: Any) -> None:
    _add_jobs(section)
    section.add_argument(
        "--scheduler", metavar="ADDRESS", help="a Dask scheduler to send the work to"
    )


def _add_formats(section: Any) -> None:
    section.add_argument(
        "--formats",
        action="append",
        default=[],
        metavar="A,B",
        help="also write the figures as pdf, png or tiff, and with docx, manuscript.docx",
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "cohortlens",
        description="Value, select and explain the subjects of clinical cohorts.",
        epilog="A research tool, not a medical device. Try: cohortlens demo --out demo",
    )
    parser.add_argument("--version", action="version", version=f"cohortlens {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, text: str) -> Any:
        return commands.add_parser(
            name, help=text, description=text.capitalize()[0] + text[1:] + ".", allow_abbrev=False
        )

    inspect = command(
        "inspect", "show what would be analysed: exclusions, classes, features, missing values"
    )
    inspect.add_argument("data", nargs="?", metavar="DATA", help=_DATA)
    inspect.add_argument(
        "--for",
        dest="purpose",
        type=str.lower,
        choices=["select", "markers"],
        default="select",
        help="the study whose cohort to show",
    )
    inspect.add_argument(
        "--export", type=Path, metavar="FILE.csv", help="write the table that would be analysed"
    )
    inspect.add_argument(
        "--exclusions", type=Path, metavar="FILE.csv", help="write each excluded subject's reason"
    )
    inspect.add_argument(
        "--write-codebook",
        type=Path,
        metavar="FILE.csv",
        help="write how each column was read, to correct and pass to --codebook",
    )
    inspect.add_argument(
        "--why", metavar="SUBJECT", help="say whether one subject is included, or why not"
    )
    inspect.add_argument("--config", metavar="FILE.toml", help="take settings from this file")
    _add_settings(inspect, Definition)

    for name, text in (
        ("value", "give each subject a value"),
        ("select", "the first paper: value, remove, retrain, test, explain"),
        ("markers", "the second paper: classify each visit, explain it, test the explanations"),
    ):
        study = command(name, text)
        study.add_argument("data", nargs="?", metavar="DATA", help=_DATA)
        study.add_argument(
            "--out",
            type=Path,
            required=True,
            metavar="RUN",
            help="the run folder; the same command again resumes",
        )
        run = _add_settings(study, SETTINGS_OF[name])["run"]
        run.add_argument(
            "--config",
            metavar="FILE.toml",
            help="take settings from this file, such as a run's config.toml",
        )
        _add_formats(run)
        _add_workers(run)

    for name, text in (
        ("predict", "give new subjects a risk and an explanation"),
        ("validate", "score a stored model on labelled subjects, read by the rules of training"),
    ):
        use = command(name, text)
        use.add_argument("run", type=Path, metavar="RUN", help=f"{_RUN}, or an export")
        use.add_argument("data", metavar="DATA", help=_DATA)
        use.add_argument(
            "--out", type=Path, required=True, metavar="DIR", help="the folder to write"
        )
        _add_jobs(use)
        _add_settings(use, SETTINGS_OF[name])
        if name == "validate":
            _add_formats(use)

    export = command("export", "write what may be shared: the model, its card and the report")
    export.add_argument("run", type=Path, metavar="RUN", help=_RUN)
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")

    report = command("report", "render a run's pages and figures again, without fitting")
    report.add_argument("run", type=Path, metavar="RUN")
    _add_formats(report)

    simulate = command(
        "simulate", "write made-up ADNI and AIBL downloads, and the truth behind them"
    )
    simulate.add_argument("folder", type=Path, metavar="DIR")
    demo = command("demo", "simulate, then run select and markers")
    demo.add_argument(
        "--out",
        type=Path,
        default=Path("demo"),
        metavar="DIR",
        help="the folder to write (default: demo)",
    )
    demo.add_argument("--quick", action="store_true", help="every step with small budgets")
    _add_workers(demo)
    for made_up in (simulate, demo):
        made_up.add_argument(
            "--subjects", type=int, metavar="N", help="subjects in the ADNI download (default 2250)"
        )
        made_up.add_argument(
            "--seed", type=int, default=0, metavar="S", help="the seed (default 0)"
        )
    return parser
