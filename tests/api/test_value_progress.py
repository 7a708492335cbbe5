"""A long valuation says how long it will take."""

import numpy as np
import pytest

import cohortlens as cl
from cohortlens.api import values

X = np.linspace(-1, 1, 40)[:, None]


@pytest.mark.parametrize(
    ("long_seconds", "progress", "shown"),
    [(0, None, True), (0, False, False), (1e9, None, False), (1e9, True, True)],
)
def test_a_long_call_shows_its_estimate(long_seconds, progress, shown, monkeypatch, capsys):
    monkeypatch.setattr(values, "LONG_SECONDS", long_seconds)
    cl.value_subjects(X, X[:, 0] > 0, model="logistic", budget=200, progress=progress)
    printed = capsys.readouterr()
    assert ("Estimated time" in printed.err) == shown
    assert ("Computing Shapley values" in printed.err) == shown
    assert printed.out == ""


def test_progress_can_be_redirected(capsys):
    shares, remarks = [], []

    def receive(stage, done):
        shares.append(done)

    receive.tell = remarks.append
    cl.value_subjects(X, X[:, 0] > 0, model="logistic", budget=200, progress=receive)
    assert remarks[0].startswith("Estimated time")
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert capsys.readouterr().err == ""
