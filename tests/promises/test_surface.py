import inspect
import re
from pathlib import Path

from tests.promises import surface
from tf2jax import _config

DOCS = Path(__file__).parents[2] / "docs"


def test_no_name_parameter_option_or_flag_has_gone():
    stored = surface.STORED.read_text().splitlines()
    expected = {fact for fact in stored if not fact.startswith(surface.ABSENT)}
    assert sorted(expected - set(surface.facts())) == []


def quoted_words(*pages):
    text = "".join((DOCS / page).read_text() for page in pages)
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))


def test_the_api_page_has_every_public_name():
    names = set()
    for name, value in surface.public_objects().items():
        names |= {
            name.rpartition(".")[2],
            *(surface.members(value) if inspect.isclass(value) else ()),
        }
    assert sorted(names - quoted_words("api.md")) == []


def test_every_option_is_documented():
    assert sorted(set(_config._OPTIONS) - quoted_words("api.md", "limits.md")) == []
