"""Every Python and shell snippet in the README and the docs runs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INSTALL = "pip install"


def snippets(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
    )


def without_installing(script):
    """The README's first commands, less the install that has already happened and this test run."""
    steps = [line.split(" && ")[-1] if INSTALL in line else line for line in script.splitlines()]
    return "\n".join(step for step in steps if INSTALL not in step and "pytest" not in step)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if snippets(p, "(?:python|sh)")], ids=lambda p: p.name
)
def test_the_snippets_of_a_page_run(page, tmp_path):
    (tmp_path / "snippets.py").write_text("\n".join(snippets(page, "python")), "utf-8")
    script = without_installing("\n".join(snippets(page, "sh")))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "MPLBACKEND": "agg"}
    for command in ([sys.executable, "snippets.py"], ["bash", "-ec", script]):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
