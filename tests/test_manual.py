"""The manual's walk-throughs run as they are written, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

import krkgpu
from bench import api_reference
from krkgpu.cli.commands import app
from tests.support import ROOT

WALK_THROUGHS = ["speed-up-a-script.md", "model-from-a-table.md", "race-the-backends.md"]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PROGRAMS = {"python": [sys.executable], "krkgpu": [sys.executable, "-m", "krkgpu"]}


def run(line):
    """Return what the command prints, on both streams."""
    program, *arguments = shlex.split(line)
    done = subprocess.run(
        [*PROGRAMS[program], *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        env={**os.environ, "PYTHONPATH": str(ROOT)},
    )
    assert done.returncode == 0, f"{line}\n{done.stdout}"
    return done.stdout


def words(text):
    """Return the words and the figures. A figure that ends in an ellipsis is shown cut short."""
    return re.findall(r"[A-Za-z]+|-?\d+(?:[.,]\d+)*\u2026?", text.replace(",", ", "))


def is_excerpt(shown, printed):
    """Return whether the words and figures that are shown were printed, in the same order."""

    def matches(word, other):
        return other.startswith(word[:-1]) if word.endswith("\u2026") else word == other

    remaining = iter(words(printed))
    return all(any(matches(word, other) for other in remaining) for word in words(shown))


def test_an_excerpt_has_the_figures_that_were_printed():
    assert is_excerpt("right 98.2", "It is right 98.2 times.")
    assert is_excerpt("right 98.2\u2026", "It is right 98.25 times.")
    assert not is_excerpt("right 98.2", "It is right 98.25 times.")
    assert not is_excerpt("times right", "It is right 98.2 times.")


@pytest.mark.slow
@pytest.mark.parametrize("page", WALK_THROUGHS)
def test_a_walk_through_runs_and_prints_what_it_shows(page):
    blocks = CODE_BLOCK.findall((ROOT / "docs" / page).read_text("utf-8"))
    assert {"sh", "text"} <= {language for language, _ in blocks}
    for language, text in blocks:
        if language == "python":
            name = text.splitlines()[0].removeprefix("# ")
            Path(name).write_text(text, encoding="utf-8")
        elif language == "sh":
            printed = "".join(run(line) for line in text.splitlines())
        else:
            for line in text.splitlines():
                assert is_excerpt(line, printed), f"{line}\nis not in\n{printed}"


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\(([^)]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_files_that_the_architecture_names_exist():
    text = prose_of(ROOT / "docs" / "architecture.md")
    paths = re.findall(r"`([\w/]+/\w+\.py)`", text)
    assert paths
    for path in paths:
        assert (ROOT / path).exists() or (ROOT / "krkgpu" / path).exists(), path


@pytest.mark.slow
def test_the_examples_of_the_python_api_run():
    run("krkgpu run --quick --out results/mine")
    blocks = CODE_BLOCK.findall((ROOT / "docs" / "python.md").read_text("utf-8"))
    Path("examples.py").write_text("".join(text for _, text in blocks), encoding="utf-8")
    assert "True []" in run("python examples.py")


def test_the_api_reference_is_that_of_the_docstrings():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.page()


def test_the_names_and_options_that_the_manual_shows_exist():
    commands = typer.main.get_command(app).commands.values()
    options = {o for each in commands for p in each.params for o in p.opts + p.secondary_opts}
    for name in ("cli", "data", "experiment", "formats", "model-from-a-table", "python", "report"):
        text = (ROOT / "docs" / f"{name}.md").read_text("utf-8")
        assert set(re.findall(r"(?<![\w#-])--[a-zA-Z][\w-]*", text)) <= {*options, "--help"}, name
        assert set(re.findall(r"\bkrkgpu\.([A-Za-z]\w*)", text)) <= {*krkgpu.__all__, "accel"}
