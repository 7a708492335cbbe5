"""The reports of `value` and `select`."""

from cohortlens.report.document import Bullets, Document, Grid, Plot, Section, with_limits
from cohortlens.report.figures import performance, values
from cohortlens.results import Results


def document(results: Results) -> Document:
    summary, tables = results.summary, results.tables
    findings = [f"Valued {summary['n_subjects']} subjects."]
    parts = [
        Plot(
            "values",
            "Subjects' values",
            "Low values mark subjects that harm the model.",
            lambda: values.value_distribution(
                tables["values"], tables["subjects"]["label"], summary["classes"], "Value"
            ),
        ),
        Bullets(summary["notes"]),
    ]
    if results.kind == "select":
        gain = with_limits([summary["gain"], *summary["gain_interval"]], 3, sign=True)
        findings = [
            f"Removing subjects changed held-out {summary['metric']} by {gain}."
            if any(summary["removed_per_fold"])
            else "No fold removed anyone."
        ]
        parts += [
            Plot(
                "removal_curve",
                "Removal against random removal",
                "Above zero, removal helped.",
                lambda: values.removal_curve(tables["removal_curve"], summary["metric"]),
            ),
            Plot(
                "calibration",
                "Calibration",
                "Points on the diagonal are well calibrated.",
                lambda: performance.calibration(tables["calibration"]),
            ),
            Grid(
                "Held-out performance",
                "With 95% intervals.",
                tables["performance"].round(3),
                "performance",
            ),
        ]
    return Document(
        "Which subjects should train the model?",
        findings,
        [Section("Results", parts)],
        ["Simulated data."] * summary["simulated"],
    )
