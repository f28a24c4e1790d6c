"""The manual's examples print what it shows. `manual.py` gives the rules, and refreshes a page."""

import re

import pytest
from manual import PAGES, ROOT, run_page


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_each_example_prints_what_is_shown(page):
    for example in run_page(page.read_text(encoding="utf-8")):
        if not example.is_true:
            assert example.printed == example.shown, example.block["code"]


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_from_outside_the_site_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize(
    ("page", "true"),
    [
        ("```python\nprint(1 + 1)\n```\n\n```text\n2\n```\n", True),
        ("```python\nprint(1 + 1)\n```\n\n```text\n3\n```\n", False),
        ("```python\nprint(1 + 1)\n```\n", False),
        ("```python\nimport lineal\nlineal.load('absent.json')\n```\n", False),
        ("```sh\nlineal show absent.json\n```\n", False),
        ('```csv title="t"\na\nb\nc\n```\n\n```sh\ncat t\n```\n\n```text\na\n...\n```\n', True),
    ],
)
def test_a_wrong_or_missing_output_is_found(page, true):
    assert [example.is_true for example in run_page(page)] == [true]
