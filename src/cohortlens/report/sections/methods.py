"""The methods paragraph, written from what the run recorded."""

import re

from cohortlens.report import words
from cohortlens.report.document import Bullets, Section, people, sentences, series
from cohortlens.report.outcomes import presenter_of
from cohortlens.report.sections import sites
from cohortlens.report.sections.added_value import base_model
from cohortlens.report.sections.cohort import description
from cohortlens.results import (
    MarkersResults,
    NestedResults,
    PaperResults,
    Results,
    SelectResults,
    ValueResults,
)
from cohortlens.version import __version__
from cohortlens.vocabulary.regions import AREA, THICKNESS, head_size_sentence

_REFERENCES = (
    "Bloch and Friedrich, 2021. Data analysis with Shapley values for automatic subject "
    "selection in Alzheimer's disease data sets using interpretable machine learning. "
    "Alzheimer's Research & Therapy.",
    "Lombardi et al., 2022. A robust framework to investigate the reliability and stability of "
    "explainable artificial intelligence markers of Mild Cognitive Impairment and Alzheimer's "
    "Disease. Brain Informatics.",
    "Ghorbani and Zou, 2019. Data Shapley: equitable valuation of data for machine learning. ICML.",
    "Nadeau and Bengio, 2003. Inference for the generalization error. Machine Learning.",
    "Uno et al., 2011. On the C-statistics for evaluating overall adequacy of risk prediction "
    "procedures with censored survival data. Statistics in Medicine.",
    "Vickers and Elkin, 2006. Decision curve analysis: a novel method for evaluating prediction "
    "models. Medical Decision Making.",
    "Riley et al., 2019. Minimum sample size for developing a multivariable prediction model, "
    "parts I and II. Statistics in Medicine.",
    "Breiman, 2001. Random forests. Machine Learning.",
    "Lundberg and Lee, 2017. A unified approach to interpreting model predictions. NeurIPS.",
    "Hennig, 2007. Cluster-wise assessment of cluster stability. Computational Statistics & Data "
    "Analysis.",
    sites.REFERENCE,
)


def _valuation(results: ValueResults | SelectResults) -> str:
    valuation = results.summary.valuation
    fits = f", from {valuation.evaluations:,} model fits" if valuation.evaluations else ""
    return (
        f"Subjects were valued for the {words.model_name(words.valued_model(results))} by "
        f"{results.methods.valuation}{fits}."
    )


def _shap(results: SelectResults) -> str:
    summary, recorded = results.summary, results.methods
    units = presenter_of(results.cohort).shap_units(summary.shap_units)
    how = (
        f"exact interventional SHAP values, against up to {recorded.background_rows:,} "
        "training rows"
        if summary.shap_exact
        else f"Kernel SHAP, with {recorded.kernel_samples:,} samples against "
        f"{recorded.kernel_background_rows} training rows"
    )
    whose = (
        "The outer folds' held-out predictions"
        if isinstance(results, NestedResults)
        else "Predictions"
    )
    paired = isinstance(results, NestedResults) and results.tables.interactions is not None
    return sentences(
        f"{whose} were explained in {units} by {how} (Lundberg and Lee, 2017).",
        "Pairs of leading features were ranked by their Shapley interaction index, and reported if "
        "stable between folds and significant in a Bonferroni-corrected score test on held-out "
        "outcomes."
        if paired
        else "",
    )


def _brain_measures(results: SelectResults) -> str:
    """Say how head size was treated, and whether the measures were filtered."""
    kinds, is_filtered = (
        set(results.cohort_tables.features["kind"]),
        results.tables.importance is not None,
    )
    kept = "were kept if their forest importance reached the mean."
    if not kinds & {THICKNESS, AREA}:
        return f" Brain volumes, divided by eTIV, {kept}" if is_filtered else ""
    said = f" {head_size_sentence(kinds)}"
    return f"{said} Brain measures {kept}" if is_filtered else said


def _selection(results: SelectResults) -> list[str]:
    summary = results.summary
    filtered = _brain_measures(results)
    prepared = (
        "Missing values were set to the training median and categories coded as "
        f"indicators.{filtered}"
    )
    if summary.model == "Pipeline":
        prepared = f"The pipeline did its own preprocessing.{filtered}"
    if isinstance(results, PaperResults):
        split = results.summary.split
        shapley = (
            f"the mean of {results.methods.tmc_runs} runs of truncated Monte Carlo Shapley"
            if summary.valuation.method == "tmc"
            else "sample reuse, in place of the published sampler, for Data Shapley"
        )
        return [
            "Following Bloch and Friedrich, 2021, subjects were split within each class into "
            f"{split.training:,} for training, {split.validation:,} for validation and "
            f"{split.test:,} for testing.",
            prepared,
            f"Training subjects were valued at random, by leave-one-out, and by {shapley} "
            "(Ghorbani and Zou, 2019), with logistic and forest base models and validation "
            "accuracy as the utility.",
            f"Forests and XGBoost were refitted with {summary.n_seeds} seeds after every "
            f"{results.summary.curve_step} removals. The final model, "
            f"{results.methods.model}, "
            "used the cutoff with the best validation accuracy and was calibrated on the "
            "validation set. It was compared with the same model on everyone.",
        ]
    assert isinstance(results, NestedResults)
    calibrated = (
        ""
        if results.methods.calibrates_itself
        else f"{presenter_of(results.cohort).wording.calibration_method} on held-out predictions "
        "from inner folds, for all training subjects."
    )
    return [
        f"We fitted {results.methods.model}.",
        f"It was tested in {len(results.tables.folds)} outer folds, stratified and split by "
        "subject; every fitted step was repeated inside each.",
        prepared,
        calibrated,
        *(_removal(results) if words.tests_removal(results) else ["Every subject was kept."]),
        _valuation(results),
    ]


def _removal(results: NestedResults) -> list[str]:
    summary, presenter = results.summary, presenter_of(results.cohort)
    outcome = presenter.outcome
    found = [
        "Adapting Bloch and Friedrich, 2021, we tested removing training subjects against the same "
        "model on everyone.",
        results.methods.removal_rule or "",
    ]
    if not summary.decided_by_rule:
        found.append(
            f"That fixed the number removed per {presenter.wording.stratum}, and the lowest "
            f"{words.method_title(summary.decided_by)} values chose who."
        )
    if summary.shapley_fits:
        found.append(
            "For comparison, each fold also removed everyone whose Shapley value for the "
            f"{words.model_name(outcome.linear_model)} was below zero, from "
            f"{summary.shapley_fits:,} model fits."
        )
    if (draws := results.tables.random_removals) is not None:
        found.append(
            f"As a control, as many of each {presenter.wording.stratum} were removed at random, "
            f"{len(draws):,} times."
        )
    if results.tables.removal_curve is not None:
        found.append("Fixed shares were also removed, the most doubtful first and at random.")
    if summary.n_resamples:
        found.append(f"The rule was repeated on {summary.n_resamples} bootstrap resamples.")
    veto = ""
    if summary.metric and not results.settings.metric:
        veto = f", and a worse {outcome.error.title} ruled out a claim that removal helped"
    return [
        *found,
        f"The gain in {words.metric_title(summary.gain_metric)} decided the verdict{veto}.",
    ]


def _validation(results: SelectResults) -> list[str]:
    found, tables = [], results.tables
    is_older = results.summary.base_features is None  # later runs describe their sites in full
    if is_older and (tables.performance["cohort"] == "new_sites").any():
        found.append("The whole procedure was also tested in folds that left out whole sites.")
    if results.external:
        found.append(
            "For external validation, the final model was applied unchanged to "
            f"{people(results.external.cohort.n_subjects, 'subject')} of a second cohort."
        )
    if tables.thresholds is not None and len(tables.thresholds):
        found.append(
            "Net benefit (Vickers and Elkin, 2006), sensitivity, specificity and predictive values "
            "were computed from the held-out risks over a range of thresholds."
        )
    if isinstance(results, NestedResults) and results.tables.sample_size is not None:
        found.append(
            "The sample's size was judged by the criteria of Riley et al., 2019, and by refitting "
            "on parts of each outer fold's training subjects."
        )
        if (cases := results.tables.complete_cases) is not None and cases["gain"].notna().any():
            found.append("The analysis was repeated on complete cases.")
    return found


def _intervals(results: Results) -> list[str]:
    recorded = results.methods
    units = "families" if results.cohort.n_families else "subjects"
    found = [f"Intervals come from {recorded.resamples:,} Bayesian bootstrap resamples of {units}."]
    if isinstance(results, NestedResults):
        curve = results.tables.removal_curve
        if curve is not None and recorded.curve_resamples != recorded.resamples:
            found.append(f"The removal curve's bands come from {recorded.curve_resamples:,}.")
        found.append(
            "The gain's interval was widened to the corrected spread between folds where that was "
            "larger."
            if results.summary.metric is None
            else "Those of held-out differences between models were widened to the corrected t "
            "interval over folds where that was larger (Nadeau and Bengio, 2003)."
        )
    return found


def _either(choices: tuple[int, ...]) -> str:
    return series(map(str, choices)).replace(" and ", " or ")


def _markers(results: MarkersResults) -> list[str]:
    summary, protocol, recorded = results.summary, words.protocol_of(results), results.methods
    held_out = (
        "each subject was left out in turn"
        if protocol.leaves_one_out
        else f"subjects were dealt afresh into {recorded.folds} folds"
    )
    vector = "its predicted class" if protocol.predicted_class_only else "all classes"
    sentences = [
        f"{'Following' if protocol.is_published else 'Adapting'} Lombardi et al., 2022, "
        f"{held_out} in each of "
        f"{summary.n_repeats} repeats, giving {summary.n_forests:,} random forests "
        "(Breiman, 2001).",
        f"Each was grown on about {summary.rows_per_class} visits per class, with "
        f"{_either(recorded.tree_counts)} trees and an mtry of {_either(summary.mtry_grid)} chosen "
        f"by accuracy over {recorded.tuning_folds} inner folds of subjects.",
        "Probabilities and exact interventional SHAP values (Lundberg and Lee, 2017), against up "
        f"to {summary.background_per_class} training visits per class, were averaged over the "
        "forests that never saw the subject.",
        f"A visit's vector held the values of {vector}.",
        f"Visits needed {words.visits_taken(results)}.",
    ]
    if words.has_gaps(results):
        sentences.append(
            "Predictions averaged a missing feature over the background, which gave it a SHAP "
            "value of zero. Gaps in training visits were filled from the most similar training "
            "visit of the same class. Groups and courses were compared within patterns of gaps, "
            "and pairs of visits on the features that both had."
        )
    if results.tables.group_tests is not None:
        sentences.append(
            "Groups were compared by ANOVA and Tukey tests."
            if protocol.visits_as_independent
            else "True classes were compared within each predicted class by Wald tests with a "
            f"leave-one-{'family' if words.tests_families(results) else 'subject'}-out jackknife "
            "covariance, doubled because subjects also train the forests."
        )
    if results.tables.subgroups is not None:
        sentences.append(
            "Subgroups were sought by k-medoids on cosine distance for k up to "
            f"{recorded.most_clusters}, with bootstrap Jaccard stability (Hennig, 2007)"
            + (
                "."
                if not protocol.tests_against_twins
                else f", and tested against {recorded.references} Gaussian-copula references that "
                "kept each subject's severity."
            )
        )
    if results.tables.course_tests is not None:
        errors = "cluster-robust" if words.tests_families(results) else "HC3"
        robust = f" with {errors} errors" if protocol.robust_errors else ""
        sentences.append(f"First-to-last distances were compared by ANCOVA{robust}.")
    if results.tables.score_changes is not None:
        sentences.append(
            f"Changes per score were tested by {recorded.sign_flips:,} paired sign flips."
        )
    if results.tables.forecast is not None and results.cohort.classes_ordered:
        sentences.append(
            "Later conversion was forecast from a landmark by ridge logistic regression in "
            f"{recorded.forecast_folds} outer folds, weighted for censoring."
        )
    return sentences


def methods(results: Results) -> Section:
    simulated = "simulated data on " if results.cohort.simulated else ""
    version = results.provenance.versions.get("cohortlens", __version__)
    sentences = [
        f"We analysed {simulated}{description(results.cohort)} with cohortlens {version} (seed "
        f"{results.settings.seed})."
    ]
    sentences += presenter_of(results.cohort).methods()
    match results:
        case ValueResults():
            sentences += [f"The model was {results.methods.model}.", _valuation(results)]
        case SelectResults():
            sentences += [
                *_selection(results),
                base_model(results),
                words.class_rule(results),
                *_validation(results),
                _shap(results),
            ]
        case MarkersResults():
            sentences += _markers(results)
    sentences += sites.methods(results)
    if results.cohort.n_families:
        sentences.append(
            f"The subjects come from {results.cohort.n_families:,} families, and every split "
            "kept each family together."
        )
    paragraph = " ".join(filter(None, [*sentences, *_intervals(results)]))
    return Section(
        "Methods",
        [
            paragraph,
            Bullets(
                [entry for entry in _REFERENCES if re.split(r"(?<=\d)\.", entry)[0] in paragraph]
            ),
        ],
    )
