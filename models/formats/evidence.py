"""Evidence files: a JSON object of variable to state, or the indices of a UAI or Ergo `.evid`."""

import json
import re
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from overmind.models.errors import InputError
from overmind.models.formats.numbers import Numbers
from overmind.models.formats.text import decoded, decompressed, naming, read_bytes
from overmind.models.network import Network

COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)


def load_evidence(path: str | PathLike[str], model: Network | None = None) -> dict[str, str]:
    """Read an evidence file. One of indices needs the model, for the names."""
    with naming(path):
        text = decoded(decompressed(read_bytes(Path(path))))
        if text.lstrip().startswith(("{", "[")):
            return _read_json(text)
        if not text.strip():
            raise InputError("It is empty. For no evidence, write {} or 0.")
        if model is None:
            raise InputError("Evidence by index needs the model's file. Write it as a JSON object instead.")
        return _read_indices(without_comments(text), model.variables, model.states)


def without_comments(text: str) -> str:
    """Line numbers stay as they were."""
    return COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)


def merged_findings(findings: Iterable[tuple[Any, Any]]) -> dict[str, str]:
    """Findings by name. None means unobserved; numbers and booleans stand for the states so spelled."""
    evidence: dict[str, str] = {}
    for variable, state in findings:
        if isinstance(state, dict | list | tuple | set):
            raise InputError(f"The evidence for {variable!r} must be one state's name.")
        if state is not None and evidence.setdefault(str(variable), str(state)) != str(state):
            raise InputError(f"The evidence gives {variable!r} two states: {evidence[str(variable)]!r} and {state!r}.")
    return evidence


def _read_json(text: str) -> dict[str, str]:
    try:
        # Numbers keep their spelling, since the states 1.0 and 1.00 differ.
        findings = json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: this is not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise InputError("It is nested too deeply.") from None
    if not isinstance(findings, tuple):
        raise InputError('It must be a JSON object such as {"Variable": "state"}.')
    return merged_findings(findings)


def _read_indices(text: str, variables: Sequence[str], states: Sequence[Sequence[str]]) -> dict[str, str]:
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
