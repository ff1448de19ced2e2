"""What `import hpejax` offers, and the examples in its docstrings."""

import doctest
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import hpejax

ROOT = Path(__file__).parent.parent
WITH_EXAMPLES = sorted(path.relative_to(ROOT) for path in (ROOT / "hpejax").rglob("*.py") if ">>> " in path.read_text())


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=str)
def test_docstring_examples(path, tmp_path, monkeypatch):
    module = importlib.import_module(".".join(path.with_suffix("").parts).removesuffix(".__init__"))
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(module, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE, verbose=False)
    assert results.failed == 0
    assert results.attempted == (ROOT / path).read_text().count(">>> "), "doctest overlooked or skipped an example"


@pytest.mark.parametrize("name", hpejax.__all__)
def test_every_export_is_there(name):
    assert getattr(hpejax, name)
    assert name in dir(hpejax)


def test_another_name_is_an_attribute_error():
    assert not hasattr(hpejax, "nothing")


def test_importing_the_package_imports_no_array_library():
    check = "import sys, hpejax; assert not {'jax', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], cwd=ROOT, check=True)


def test_the_changelog_starts_with_this_version():
    headings = [line for line in (ROOT / "CHANGELOG.md").read_text().splitlines() if line.startswith("## ")]
    assert headings[0] == f"## {hpejax.__version__}"
