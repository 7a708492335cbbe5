"""The public functions explain themselves, in step with the settings."""

import doctest
import inspect
import re

import pytest

import cohortlens as cl
from cohortlens.settings import SETTINGS_OF, Definition
from cohortlens.settings.studies import options_of

WITH_OPTIONS = {
    cl.load_cohort: Definition,
    cl.run_valuation: SETTINGS_OF["value"],
    cl.run_selection: SETTINGS_OF["select"],
    cl.run_markers: SETTINGS_OF["markers"],
    cl.predict: SETTINGS_OF["predict"],
    cl.validate: SETTINGS_OF["validate"],
    cl.Run.predict: SETTINGS_OF["predict"],
    cl.Run.validate: SETTINGS_OF["validate"],
}
WITH_EXAMPLES = [*list(WITH_OPTIONS)[:-2], cl.export, cl.value_subjects, cl.explain, cl.simulate]
NOT_SETTINGS = {
    "self",
    "run",
    "data",
    "purpose",
    "out",
    "n_jobs",
    "scheduler",
    "progress",
    "formats",
    "config",
}


@pytest.mark.parametrize("function", WITH_OPTIONS)
def test_signatures_list_the_settings_with_their_defaults(function):
    kind, parameters = WITH_OPTIONS[function], inspect.signature(function).parameters
    listed = {name: each.default for name, each in parameters.items() if name not in NOT_SETTINGS}
    assert listed == {name: kind.model_fields[name].default for name in options_of(kind)}


@pytest.mark.parametrize(
    "function", [*WITH_EXAMPLES, cl.Run.predict, cl.Run.validate, cl.Explainer.explain]
)
def test_docstrings_describe_every_argument_and_the_result(function):
    arguments = re.search(r"Args:\n(.*)\nReturns:", inspect.getdoc(function), re.DOTALL)[1]
    expected = [name for name in inspect.signature(function).parameters if name != "self"]
    assert re.findall(r"^    (\w+): ", arguments, re.MULTILINE) == expected
    assert "--" not in arguments


@pytest.mark.parametrize("function", [*WITH_EXAMPLES, cl.Explainer])
def test_docstring_examples_run(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(function.__doc__, {}, function.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted > 0
    assert failed == 0


@pytest.mark.parametrize("name", cl.__all__)
def test_every_export_is_there_under_its_own_name(name):
    assert getattr(cl, name).__name__ == name
