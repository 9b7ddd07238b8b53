"""Evidence files: a JSON object of variable to state, or the indices of a UAI or Ergo `.evid`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from overmind.models.errors import InputError
from overmind.models.evidence import Finding, merged_findings
from overmind.models.formats.numbers import Numbers
from overmind.models.formats.text import decoded, decompressed, naming, parsed_json, read_bytes, without_comments
from overmind.models.model import Model


def load_evidence(path: str | PathLike[str], model: Model | None = None) -> dict[str, Finding]:
    """Read an evidence file. One of indices needs the model, for the names."""
    with naming(path):
        text = decoded(decompressed(read_bytes(Path(path))))
        if not {"{", "["}.isdisjoint(without_comments(text)):
            return _read_json(text)
        if not text.strip():
            raise InputError("It is empty. For no evidence, write {} or 0.")
        if model is None:
            raise InputError("Evidence by index needs the model's file. Write it as a JSON object instead.")
        return _read_indices(without_comments(text), model.variables, model.states)


def _read_json(text: str) -> dict[str, Finding]:
    findings = parsed_json(text, _Object)
    if not isinstance(findings, _Object):
        raise InputError('It must be a JSON object such as {"Variable": "state"}.')
    return merged_findings((name, state) for name, state in findings.pairs if state != "")


class _Object(dict[str, Any]):
    """Keeps repeated keys too, so that two states for one variable are noticed."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _read_indices(text: str, variables: Sequence[str], states: Sequence[Sequence[str]]) -> dict[str, Finding]:
    numbers = Numbers(text)
    values = numbers.values
    if not len(values) or len(values) != 1 + 2 * values[0]:
        if len(values) < 2 or values[0] != 1 or len(values) != 2 + 2 * values[1]:
            raise InputError("It must hold a count and that many pairs of variable and state, for one sample only.")
        numbers.place = 1
    findings = []
    for _ in range(numbers.count("the number of findings", 0, len(values))):
        variable = numbers.count("a variable", 0, len(variables) - 1)
        state = numbers.count(f"the state of variable {variable}", 0, len(states[variable]) - 1)
        findings.append((variables[variable], states[variable][state]))
    return merged_findings(findings)
