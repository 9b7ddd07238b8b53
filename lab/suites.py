"""Sets of models to measure on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from overmind.models.errors import InputError
from overmind.models.evidence import Finding
from overmind.models.formats import load
from overmind.models.formats.evidence import load_evidence
from overmind.models.generator import Recipe, generate, sample_evidence
from overmind.models.model import Model

_SUFFIXES = (".bif", ".uai", ".net", ".xdsl", ".dne", ".erg", ".xml", ".xmlbif", ".bkb")


@dataclass(frozen=True)
class Member:
    """A model that is loaded only when its turn comes."""

    name: str
    source: Path | Recipe

    @property
    def is_network(self) -> bool:
        """Known only of a generated model."""
        return isinstance(self.source, Recipe) and self.source.completeness is None

    def load(self) -> tuple[Model, dict[str, Finding]]:
        """A file's evidence is in a `.evid` beside it. A generated network has a tenth of its variables observed."""
        if isinstance(self.source, Recipe):
            model = generate(self.source)
            count = self.source.variables // 10 if model.kind == "Bayesian network" else 0
            return model, {**sample_evidence(model, count, self.source.seed)} if count else {}
        model, beside = load(self.source), Path(f"{str(self.source).removesuffix('.gz')}.evid")
        return model, load_evidence(beside, model) if beside.exists() else {}

    def asked(self, model: Model) -> tuple[str, ...]:
        """The variables of a marginal MAP question. A `.query` beside the file has their count and their numbers."""
        beside = Path(f"{str(self.source).removesuffix('.gz')}.query")
        numbers = beside.read_text().split()[1:] if isinstance(self.source, Path) and beside.exists() else ()
        return tuple(model.variables[int(number)] for number in numbers)


def files_in(paths: Sequence[Path]) -> list[Member]:
    def models(folder: Path) -> Iterator[Path]:
        return (path for path in sorted(folder.iterdir()) if path.name.lower().removesuffix(".gz").endswith(_SUFFIXES))

    files = [file for path in paths for file in (models(path) if path.is_dir() else [path])]
    if not files:
        raise InputError("Name some model files, or a folder that has some.")
    return [Member(file.name.removesuffix(".gz"), file) for file in files]


def generated(count: int, seed: int) -> list[Member]:
    """From 20 to 1,000 variables, flat to spiked; a third have zeros, and an eighth are knowledge bases."""
    random, members = np.random.default_rng(seed), []
    for number in range(count):
        knowledge = number % 8 == 7
        recipe = Recipe(
            variables=int(20 * (15 if knowledge else 50) ** random.random()),
            arcs=random.uniform(1.5, 3.2),
            sharpness=0.25 * 24 ** random.random(),
            zeros=random.uniform(0.05, 0.7) if number % 3 == 2 else 0.0,
            completeness=random.uniform(0.3, 1) if knowledge else None,
            seed=int(random.integers(2**32, 2**62)),
        )
        members.append(Member(f"generated-{seed}-{number}", recipe))
    return members


def williams_networks(seed: int) -> list[Member]:
    """75 networks as in his chapter 8: 30 to 500 variables of 2 or 3 states, 2 to 3 arcs each, flat to spiked."""
    shapes = product((30, 50, 100, 200, 500), (0.3, 0.6, 1.0, 2.0, 4.0), (2.0, 2.5, 3.0))
    return [
        Member(f"williams-{n}", Recipe(variables=variables, sharpness=sharpness, arcs=arcs, seed=100 * seed + n))
        for n, (variables, sharpness, arcs) in enumerate(shapes)
    ]
