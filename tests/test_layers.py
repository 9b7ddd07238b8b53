"""Which folder may import which."""

import ast
import subprocess
import sys

import pytest

from tests.samples import ROOT

BELOW_AGENTS = {"models", "engines", "broker"}
MAY_IMPORT = {
    "models": set(),
    "engines": {"models"},
    "broker": {"models"},
    "agents/control": set(),
    "agents": BELOW_AGENTS | {"agents/control"},
    "overmind/cli": BELOW_AGENTS | {"agents", "overmind", "lab"},
    "overmind": BELOW_AGENTS | {"agents"},
    "lab": BELOW_AGENTS | {"agents", "agents/control", "overmind"},
}


def layer_of(path):
    return next(layer for layer in MAY_IMPORT if f"{path}/".startswith(f"{layer}/"))


def imported_layers(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            for alias in node.names:
                parts = [*(node.module.split(".") if isinstance(node, ast.ImportFrom) else ()), *alias.name.split(".")]
                if parts[0] == "overmind":
                    yield layer_of("/".join(parts[1:] if parts[1:] and parts[1] in MAY_IMPORT else parts))


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_what_it_may(layer):
    files = [file for file in (ROOT / layer).rglob("*.py") if layer_of(file.relative_to(ROOT)) == layer]
    files = [file for file in files if file.name != "__main__.py" and file.resolve() == file]
    allowed = MAY_IMPORT[layer] | {layer}
    assert files
    assert {(file.name, other) for file in files for other in imported_layers(file) if other not in allowed} == set()


def test_importing_prints_configures_and_compiles_nothing():
    script = """
import logging, sys, structlog, overmind, overmind.cli
assert not {"numba", "pika", "overmind.lab"} & set(sys.modules)
names = [getattr(overmind, name) for name in dir(overmind)]
from overmind.engines.tables import score
assert not score.signatures and not structlog.is_configured() and not logging.root.handlers
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
