"""Hold every number in a run's findings and methods against what the run stored."""

import json
import re

import numpy as np

from cohortlens.report.pages import document_of

NUMBER = r"(?<![\w.])([+-]?\d(?:[\d,]*\d)?(?:\.\d+)?)(?![\w])"
LIMITS = r"#%?(?: points)? \((?:95% interval )?# to #\)"
SCORE = "(?:AUC|R\u00b2|concordance)"
FIGURES = ["estimate", "low", "high"]


def _row(table, columns=FIGURES, **keys):
    (row,) = table[np.all([table[key] == value for key, value in keys.items()], axis=0)].index
    return table.loc[row, columns].to_numpy(float)


def _of_any_study(run):
    summary, tables = run.summary, run.tables
    rows = tables["predictions"] if "predictions" in tables else tables["subjects"]
    return {
        r"^# subjects": lambda: tables["flow"]["subjects"].iloc[-1],
        r"with # rows": lambda: len(rows),
        r"with # features": lambda: len(tables["features"]),
        r"# of class (\S+?)(?=[,)\s])": lambda name: dict(
            zip(summary["classes"], summary["class_rows"], strict=True)
        )[name],
        r"# with \w+ first": lambda: rows["label"].eq("competing event").sum(),
        r"# with \w+(?=,| and)": lambda: rows["label"].eq("event").sum(),
        r"# censored": lambda: rows["label"].eq("censored").sum(),
        r"by # and # months": lambda: summary["horizons"],
        rf"ithin sites (?:the {SCORE}|it) is {LIMITS}": lambda: summary["sites"]["within"],
        r"site alone gives #": lambda: summary["sites"]["alone"][0],
        r"is a risk of #%": lambda: 100 * summary["threshold"],
    }


def _of_values(run):
    values, valuation = run.tables["values"]["value"], run.summary["valuation"]
    name = run.results.summary.headline.name
    return {
        r"#% have a value below zero": lambda: 100 * np.mean(values < 0),
        r"# model fits": lambda: valuation["evaluations"],
        r"#% of their variance": lambda: 100 * valuation["noise_share"],
        rf"held-out {SCORE} of {LIMITS}": lambda: [
            run.summary[name],
            *run.summary[f"{name}_interval"],
        ],
    }


def _of_classifiers(run):
    rows, directions = run.tables["predictions"], run.tables["plausibility"]
    last = "forest" if run.kind == "markers" else f"{run.summary['model']} after"
    known = directions[(directions["panel"] == last) & (directions["expected"] != 0)][:15]

    def share(hits):
        return 100 * np.average(hits, weights=rows.get("weight"))

    return {
        r"Accuracy is #%": lambda: share(rows["label"] == rows["predicted"]),
        r"commonest class gives #%": lambda: max(
            share(rows["label"] == name) for name in rows["label"].unique()
        ),
        r"leading # features with a known direction, # follow": lambda: [
            len(known),
            known["verdict"].eq("as expected").sum(),
        ],
    }


def _of_selection(run):
    summary, tables, name = run.summary, run.tables, run.results.summary.headline.name
    metric, kept = run.results.summary.gain_metric, tables["values"]["kept"]
    scale = 1 if metric in ("rmse", "mae") else 100

    def score(metric=name, cohort="held_out", model="selected", **keys):
        return _row(tables["performance"], cohort=cohort, model=model, metric=metric, **keys)

    def gain(against, metric):
        return _row(tables["comparisons"], cohort="held_out", against=against, metric=metric)

    def at_last_horizon():
        last = f"{summary['horizons'][-1]:g}"
        predicted = tables["predictions"][f"risk_{last}"].mean()
        return [float(last), 100 * predicted, 100 * score("observed_risk", **{"class": last})[0]]

    return {
        rf"On held-out subjects, [^.]*? is {LIMITS}": score,
        rf"external subjects, [^.]*? is {LIMITS}": lambda: score(cohort="external"),
        r"On # external": lambda: tables["external_predictions"]["subject"].nunique(),
        rf"mean absolute error is {LIMITS}": lambda: score("mae"),
        r"By # months, the mean predicted risk is #%, and the observed risk is #%": at_last_horizon,
        rf"Its held-out {SCORE} is #": lambda: score(model="clinical")[0],
        r"the # other features": lambda: len(tables["features"]) - len(summary["base_features"]),
        rf"(?:it|gain|better|worse|differ): {LIMITS}": lambda: 100 * gain("clinical", name),
        rf"The gain in held-out [^.]*? is {LIMITS}": lambda: scale * gain("everyone", metric),
        r"of under #": lambda: -scale * np.diff(gain("everyone", metric)[:2]),
        r"of under about #": lambda: scale * summary["smallest_detectable_gain"],
        r"got worse by #": lambda: -100 * gain("everyone", "brier")[0],
        r"leaves out # of # training subjects \(#%\)": lambda: [
            np.sum(~kept),
            len(kept),
            100 * np.mean(~kept),
        ],
        r"keeps all #": kept.sum,
    }


def _of_markers(run):
    summary, tables = run.summary, run.tables

    def rising(course):
        rows = tables["score_changes"].query("course == @course and p_adjusted < 0.05")
        return rows[rows["change"] > 0].sort_values("change", ascending=False)

    def largest_change(course):
        return rising(course)[["change", "low", "high"]].iloc[0]

    def size(course):
        return _row(tables["courses"], ["subjects"], course=course)

    course = r"change from (\S+ to \S+?)"
    return {
        rf"an AUC of {LIMITS}": lambda: _row(tables["performance"], metric="auc"),
        r"lie # apart": tables["visits"]["refit_distance"].mean,
        r"averaging # leaves a noise floor of #": lambda: [
            summary["n_repeats"],
            summary["noise_floor"],
        ],
        r"#% of visits are misclassified by at least #%": lambda: [
            100 * tables["visits"]["systematically_misclassified"].mean(),
            100 * summary.get("methods", {}).get("systematic_share", 0.9),
        ],
        rf"{course} is tracked .*? by {LIMITS}": largest_change,
        rf"{course} is tracked .*? In these # subjects": size,
        rf"{course}, in # subjects": size,
        rf"{course} is tracked .*? and # more": lambda course: len(rising(course)) - 5,
        rf"{course} is tracked .*? in the # who": lambda course: rising(course)["subjects"].iloc[0],
        r"of # large enough to search": lambda: len(tables["subgroups"]),
        r"(\S+ as \S+) \(# among #": lambda name: _row(
            tables["subgroups"], ["k", "rows"], group=name
        ),
        rf"AUC moves from # by {LIMITS}": lambda: [
            tables["forecast"]["auc"].iloc[0],
            *tables["forecast"][["gain", "low", "high"]].iloc[-1],
        ],
        r"in # subjects of whom # convert": lambda: [
            summary["forecast"][name] for name in ("subjects", "converted")
        ],
    }


def _of_predictions(run):
    rows = run.tables["predictions"]

    def flagged(column):
        return rows["subject"][rows[column].notna()].nunique()

    return {
        r"^# rows predicted": lambda: len(rows),
        r"# as (\w+)": lambda name: rows["predicted"].eq(name).sum(),
        r"predicted: # \u00b1 #": lambda: rows["predicted"].agg(["mean", "std"]),
        r"a risk by (\d+) months of # \u00b1 #": lambda months: (
            100 * rows[f"risk_{months}"].agg(["mean", "std"])
        ),
        r"# subjects could not be": lambda: len(run.tables["exclusions"]),
        r"training range: #": lambda: flagged("outside_training_range"),
        r"(?:training median|averaged over): #": lambda: flagged("imputed"),
    }


_CLAIMS = {
    "value": (_of_values,),
    "select": (_of_classifiers, _of_selection),
    "markers": (_of_classifiers, _of_markers),
    "predict": (_of_predictions,),
}


def _rounds_to(value, text):
    places = len(text.partition(".")[2])
    return abs(value - float(text.replace(",", ""))) <= 0.5001 * 10.0**-places


def _plain(text):
    return re.sub(r"fewer than 5|95% interval ", "", text.replace("\u2212", "-"))


def wrong_findings(run):
    """Return the numbers that differ from the tables, and those that no claim accounts for.

    In a claim's pattern, `#` is a number. Its other groups go to the function of its true values.
    """
    claims = _of_any_study(run)
    for part in _CLAIMS[run.kind]:
        claims |= part(run)
    wrong = []
    for finding in map(_plain, document_of(run.results).statements):
        unchecked = {number.start(): number[0] for number in re.finditer(NUMBER, finding)}
        for pattern, truth in claims.items():
            numbers = NUMBER.replace("([+-]", "(?P<n{}>[+-]").format
            first, *rest = pattern.split("#")
            regex = re.compile(first + "".join(numbers(n) + part for n, part in enumerate(rest)))
            places = regex.groupindex.values()
            for match in regex.finditer(finding):
                words = [match[n] for n in range(1, regex.groups + 1) if n not in places]
                for place, value in zip(places, np.ravel(truth(*words)), strict=True):
                    if not _rounds_to(value, match[place]):
                        wrong.append(f"{match[place]} should be {value} in: {finding}")
                for place in range(1, regex.groups + 1):
                    unchecked.pop(match.start(place), None)
        wrong += [f"{number} is unchecked in: {finding}" for number in unchecked.values()]
    return wrong


def methods_text(run):
    sections = document_of(run.results).sections
    return " ".join(section.parts[0] for section in sections if section.title == "Methods")


def unrecorded_in_methods(run):
    """Return the numbers of the methods that are neither in the summary nor a table's length."""
    figures = {name: value for name, value in run.summary.items() if name != "notes"}
    stored = re.findall(NUMBER, json.dumps([figures, run.settings.seed]).replace(", ", " "))
    stored += [len(run.tables.get(name, ())) for name in ("folds", "random_removals")]
    stored += [f"{100 * run.summary.get('threshold', 0):g}"]
    known = {float(str(number).replace(",", "")) for number in stored}
    text = re.sub(r"cohortlens \S+|, (19|20)\d\d", "", _plain(methods_text(run)))
    return [n for n in re.findall(NUMBER, text) if float(n.replace(",", "")) not in known]


def misstated(run):
    return wrong_findings(run) + unrecorded_in_methods(run)
