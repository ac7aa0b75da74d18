"""The code in the two guides runs, and what they quote is in the source."""

import doctest
import re
import textwrap

import pytest

from tests.examples.running import ROOT

TOUR = ROOT / "docs" / "how-it-works.md"
QUOTE = re.compile(r"^```python\n# From (\S+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def words(code):
    return " ".join(code.replace("# fmt: skip", "").split())


def test_excerpts_are_in_the_source():
    text = TOUR.read_text(encoding="utf-8")
    quotes = QUOTE.findall(text)
    assert len(quotes) == text.count("```python") > 0
    for file, excerpt in quotes:
        source = words((ROOT / file).read_text(encoding="utf-8"))
        for piece in re.split(r"^ *\.\.\.$", excerpt, flags=re.MULTILINE):
            assert words(piece) in source, f"{file} no longer holds:\n{textwrap.dedent(piece)}"
            source = source.partition(words(piece))[2]


@pytest.mark.cpu_only
@pytest.mark.parametrize("page", ["how-it-works.md", "lessons.md"])
def test_sessions_print_what_the_page_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / page).read_text(encoding="utf-8").replace("```", "")
    test = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert failed == 0 < attempted
