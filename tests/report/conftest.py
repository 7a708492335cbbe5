"""Two small runs full of awkward text, and a real browser where there is one."""

import os
import shutil

import pytest
from made_up import CLASSES, cohort

import cohortlens as cl

HOSTILE_FEATURES = {
    "score0": "<img src=x onerror=alert(1)>",
    "score1": "$\\frac{a$ cost",
    "score2": "=1+1",
    "score3": "../../up",
    "score4": "bell\x07\x1b[31m",
}
HOSTILE_CLASSES = dict(zip(CLASSES, ("_<b>mild</b>", "$^$", "@</script>"), strict=True))


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    visits = (
        cohort("continuum", 0, 120)
        .rename(columns=HOSTILE_FEATURES)
        .replace({"dx": HOSTILE_CLASSES})
    )
    visits["id"] = visits["id"].map(
        lambda n: ("=cmd|who{}", "</script><b>who{}", "'who{}", "-who{} &a=%20#+")[n % 4].format(n)
    )
    options = {
        "id": "id",
        "time": "month",
        "label": "dx",
        "classes": list(HOSTILE_CLASSES.values()),
        "quick": True,
    }
    folder = tmp_path_factory.mktemp("hostile")
    return {
        "markers": cl.run_markers(visits, folder / "markers", budget=20, **options),
        "select": cl.run_selection(
            visits, folder / "select", model="forest", budget=300, **options
        ),
    }


@pytest.fixture(scope="module")
def browser():
    path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if path is None and not os.environ.get("CI"):
        pytest.skip("no Chromium was found on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    """Open a page, and fail if it logs an error, opens a dialog or asks for anything else."""
    page, trouble = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, trouble.append)
    page.on(
        "request",
        lambda request: (
            request.is_navigation_request()
            or request.url.startswith("data:")
            or trouble.append(request.url)
        ),
    )

    def visit(path, address=""):
        page.goto(path.as_uri() + address)
        return page

    yield visit
    page.close()
    assert trouble == []
