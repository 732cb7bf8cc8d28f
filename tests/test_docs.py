"""The examples of the manual: each page's Python blocks run in order, in one namespace."""

import importlib.util
import re
import runpy
import shutil
from pathlib import Path

import pytest

import tf2jax
from tests.stored import CLASSIFIER, DATA, KERAS_EXPORT, RECURRENT, SESSION
from tests.text.stored import unpack
from tf2jax._cli import main
from tf2jax._eval.registry import RULES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The paths that examples may use.
MODELS = {"my_model": CLASSIFIER, "my_rnn": RECURRENT, "tf1": SESSION}
MODELS |= {"my_export": KERAS_EXPORT, "my_tagger": DATA / "tagger"}


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    for name, model in MODELS.items():
        shutil.copytree(model, tmp_path / name)
    if "my_bert" in page.read_text():
        (unpack(tmp_path / "text") / "bert").rename(tmp_path / "my_bert")
    monkeypatch.chdir(tmp_path)
    for command in re.findall(r"^tf2jax (export .*)", page.read_text(), re.MULTILINE):
        assert main(command.split()) == 0
    tf2jax.supported_ops()
    rules, namespace = dict(RULES), {"__name__": "example"}
    try:
        for index, block in enumerate(blocks(page)):
            if importlib.util.find_spec("tensorflow") is None:
                for name in re.findall(r"^(?:import|from) (\w+)", block, re.MULTILINE):
                    pytest.importorskip(name)
            # TensorFlow's AutoGraph reads a function's source from its file.
            (path := tmp_path / f"block_{index}.py").write_text(block)
            exec(compile(block, path, "exec"), namespace)
    finally:
        RULES.clear()
        RULES.update(rules)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_page_of_ops_is_current():
    generator = runpy.run_path(str(ROOT / "tools" / "generate_ops_page.py"))
    hint = "Run python tools/generate_ops_page.py"
    assert generator["PAGE"].read_text() == generator["render"](), hint


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
