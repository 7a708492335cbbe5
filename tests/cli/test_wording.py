"""Messages name the flag on the command line, and the argument in Python."""

import inspect

import numpy as np
import pandas as pd
import pytest

import cohortlens as cl
from cohortlens.errors import ARGUMENT_OF, command_line_wording
from cohortlens.settings import SETTINGS_OF
from cohortlens.settings.fields import option_name
from cohortlens.settings.studies import options_of


@pytest.mark.parametrize(
    ("written", "in_python"),
    [
        ("Give it with --time-unit.", "Give it with time_unit=."),
        ("--from and --to (or --jobs)", "from_= and to= (or n_jobs=)"),
        ("Pass --id 'RID', or --drop it", "Pass id='RID', or drop= it"),
        ("with --outcome slope, --drop class", "with outcome='slope', drop= class"),
        ("Column 'a --id b' needs --keep", "Column 'a --id b' needs keep="),
        ('Column "it\'s --id" needs --keep', 'Column "it\'s --id" needs keep='),
        ("A subject's --time and subjects' --id", "A subject's time= and subjects' id="),
        ("Run `cohortlens inspect --id x`", "Run `cohortlens inspect --id x`"),
        ("--tal_reg, --meas, a--id, --idle", "--tal_reg, --meas, a--id, --idle"),
    ],
)
def test_known_flags_become_arguments_outside_quotes(written, in_python):
    assert str(cl.CohortError(written)) == in_python


def test_every_option_has_its_argument():
    options = {name for kind in SETTINGS_OF.values() for name in options_of(kind)}
    assert {ARGUMENT_OF.get(option_name(name)) for name in options} == options


def test_every_argument_exists():
    functions = (cl.load_cohort, cl.run_selection, cl.run_markers)
    known = {name for each in functions for name in inspect.signature(each).parameters}
    assert set(ARGUMENT_OF.values()) <= known


def test_one_error_is_worded_for_each_caller(write, command):
    table = write("t.csv", "a,b | 1,2 | 3,4")
    assert "predict with --label." in command("inspect", table)[1]
    with pytest.raises(cl.CohortError, match=r"predict with label=\."):
        cl.load_cohort(table)


def test_one_caution_is_worded_for_each_caller(write, command):
    table = write("t.csv", "x,y | 1,red | 4,blue | 3,red | 2,blue | 1,blue | 4,red")
    assert "--positive settles it" in command("inspect", table, "--label", "y")[1]
    assert "positive= settles it" in cl.load_cohort(table, label="y").flow.cautions[0]


@pytest.mark.parametrize("load", [cl.load_cohort, lambda table, label: table])
def test_a_run_stores_its_cautions_for_either_caller(load):
    table = pd.DataFrame({"x": np.sin(range(30)), "y": ["red", "blue"] * 15})
    run = cl.run_valuation(
        load(table, label="y"), label="y", model="logistic", method="random", n_jobs=1
    )
    assert "--positive settles it" in run.summary["cautions"][0]
    assert "positive= settles it" in repr(run)
    assert "positive= settles it" in run._repr_html_()
    with command_line_wording():
        assert "--positive settles it" in repr(run)


def test_an_error_within_an_error_keeps_its_flags(write, command, tmp_path):
    table = write("t.csv", "x,z,y | 1,2,0 | 4,1,1 | 3,1,0 | 2,2,1 | 1,3,1 | 4,3,0")
    other = write("o.csv", "x,z,y | 5,2,0 | 6,1,1")
    options = ("--external", other, "--external-volumes", tmp_path / "none")
    status, printed = command("select", table, "--label", "y", "--out", tmp_path / "run", *options)
    assert status == 2
    assert "--external: " in printed
    assert "=" not in printed
