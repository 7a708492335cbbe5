"""The manual's examples run, its links lead somewhere, and its reference is whole."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import cohortlens as cl
from cohortlens.cli.parser import build_parser

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"))}
EXAMPLES = {
    path.relative_to(ROOT).as_posix(): blocks
    for path, text in PAGES.items()
    if (blocks := re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL))
}

GUIDES_SIMULATE = ["simulate", "sim", "--subjects", "1000"]


def commands_in(code):
    return [
        shlex.split(line)[1:]
        for line in code.replace("\\\n", "").splitlines()
        if line.startswith("cohortlens ")
    ]


@pytest.fixture(scope="module")
def guides_data(tmp_path_factory):
    """Every guide starts with the same simulation, which is made once."""
    return cl.simulate(tmp_path_factory.mktemp("guides"), subjects=int(GUIDES_SIMULATE[-1]))


def with_its_group(page):
    return pytest.param(
        page, marks=[pytest.mark.xdist_group("guides")] if "guides/" in page else []
    )


@pytest.mark.parametrize("page", [with_its_group(page) for page in sorted(EXAMPLES)])
def test_examples_run(page, tmp_path, monkeypatch, command, request):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in EXAMPLES[page]:
        if language == "python":
            exec(code, names)
        for arguments in commands_in(code):
            if arguments == GUIDES_SIMULATE:
                shutil.copytree(request.getfixturevalue("guides_data"), "sim")
                continue
            status, printed = command(*arguments)
            assert status == 0, printed
    assert names or any(tmp_path.rglob("report.html"))
    if "guides/" in page:
        folders = "|".join(path.name for path in tmp_path.iterdir())
        named = re.findall(rf"`((?:{folders})/[\w/]+\.\w+)`", PAGES[ROOT / page])
        assert not [name for name in named if not Path(name).is_file()]


def test_commands_that_need_real_data_at_least_parse():
    shown = [
        arguments
        for text in PAGES.values()
        for code in re.findall(r"```text\n(.*?)```", text, re.DOTALL)
        for arguments in commands_in(code)
    ]
    assert len([build_parser().parse_args(arguments) for arguments in shown]) > 3


def test_links_lead_to_files_and_headings():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            page = (path.parent / target).resolve() if target else path
            assert page.exists(), target
            headings = [
                re.sub(r"[^\w -]", "", line).strip().lower().replace(" ", "-")
                for line in PAGES.get(page, "").splitlines()
                if line.startswith("#")
            ]
            assert not anchor or anchor in headings, (path.name, anchor)


def test_the_reference_names_every_option(capsys):
    for name in ("inspect", "select", "markers", "predict", "validate", "report", "demo"):
        with pytest.raises(SystemExit):
            build_parser().parse_args([name, "--help"])
    options = set(re.findall(r"^  (--[a-z-]+)", capsys.readouterr().out, re.MULTILINE))
    assert len(options) > 30
    assert not [option for option in options if option not in PAGES[ROOT / "docs/commands.md"]]


def test_the_api_reference_lists_every_public_name():
    listed = re.findall(r":: cohortlens\.(\w+)", PAGES[ROOT / "docs/api.md"])
    assert sorted(listed) == sorted(cl.__all__)
