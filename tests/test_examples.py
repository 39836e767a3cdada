"""The examples in `configs/`, and the Python in the docs."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import shardwright as sw
from tests.conftest import ROOT
from tests.helpers import payloads, save

PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()
]


@pytest.fixture(autouse=True)
def _examples(_in_temporary_folder):
    shutil.copytree(ROOT / "configs", "configs", ignore=shutil.ignore_patterns("data"))
    runpy.run_path("configs/make_sample_data.py", run_name="__main__")


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("configs/*.yaml")))
def test_an_example_builds_without_a_warning(name):
    result = sw.build(Path("configs", name))
    assert result.manifest["notes"] == []
    for split, files in result.files.items():
        assert (
            len(payloads(files, result.manifest["compression"]))
            == result.manifest["splits"][split]["records"]
            > 0
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_python_in_a_page_runs(page):
    for config in Path("configs").glob("*.yaml"):
        sw.build(config)
    snippets = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    assert snippets
    assert subprocess.run([sys.executable, save("\n".join(snippets), "snippets.py")]).returncode == 0
