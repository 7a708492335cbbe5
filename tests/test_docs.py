"""The manual's examples run, its links lead somewhere, and its reference is whole."""

import re
import shlex
from pathlib import Path

import pytest

import cohortlens as cl
from cohortlens.cli.parser import build_parser

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text("utf-8") for path in (*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")))
}
EXAMPLES = {
    path.name: blocks
    for path, text in PAGES.items()
    if (blocks := re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL))
}


def commands_in(code):
    return [
        shlex.split(line)[1:]
        for line in code.replace("\\\n", "").splitlines()
        if line.startswith("cohortlens ")
    ]


@pytest.mark.parametrize("page", sorted(EXAMPLES))
def test_examples_run(page, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in EXAMPLES[page]:
        if language == "python":
            exec(code, names)
        for arguments in commands_in(code):
            status, printed = command(*arguments)
            assert status == 0, printed
    assert any(tmp_path.rglob("report.html"))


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


def test_the_references_name_every_option_and_function(capsys):
    for name in ("inspect", "select", "markers", "predict", "demo"):
        with pytest.raises(SystemExit):
            build_parser().parse_args([name, "--help"])
    options = set(re.findall(r"^  (--[a-z-]+)", capsys.readouterr().out, re.MULTILINE))
    assert len(options) > 30
    assert not [option for option in options if option not in PAGES[ROOT / "docs/commands.md"]]
    assert not [name for name in cl.__all__ if name not in PAGES[ROOT / "docs/python.md"]]
