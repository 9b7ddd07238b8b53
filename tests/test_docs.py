"""The manual's Python examples run as printed."""

import re

import pytest

from tests.samples import ROOT

EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


def defined_by(code):
    names = {"__name__": __name__}
    exec(code, names)
    return names


TestGuess = defined_by(EXAMPLES.pop("engines-0"))["TestGuess"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_prints_an_answer(name, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    defined_by(EXAMPLES[name])
    assert re.search("optimal|Bulb|True", capsys.readouterr().out)
