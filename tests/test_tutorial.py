"""The tutorial, run as it is printed; and the manual's links."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def test_every_command_runs_and_prints_what_the_tutorial_shows(tmp_path):
    (tmp_path / "cache").symlink_to(ROOT / "cache")
    paths = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHON": sys.executable, "PYTHONPATH": paths}

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    blocks = BLOCK.findall((ROOT / "docs/tutorial.md").read_text())
    assert len(blocks) > 5
    for language, text in blocks:
        if "# ..." in text:  # An excerpt of the new problem.
            written = (tmp_path / "smooth.py").read_text().splitlines()
            assert set(text.splitlines()) - set(written) == {"    # ..."}
        elif language == "python":
            assert "block_size_x" in run(sys.executable, "-c", text)[0]
        else:
            command, *shown = text.removeprefix("$ ").splitlines()
            printed = run("bash", "-c", f'autotune() {{ "$PYTHON" -m autotune "$@"; }}; {command}')
            if " tune " in command:  # Its times are this machine's, so only first words count.
                shown, printed = ([line.split()[0] for line in some] for some in (shown, printed))
            assert [line for line in shown if line not in ("...", *printed)] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_every_link_leads_somewhere(page):
    prose, broken = re.sub(r"(?s)```.*?```|`[^`]*`|\n    [^\n]*", "", page.read_text()), []
    for name, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []
