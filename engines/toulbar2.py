"""toulbar2 as a producer's engine: the worked example of plugging in an existing solver.

pytoulbar2 holds the GIL and cannot pause, so it runs in a child process that is let go for one step
at a time. Its costs are rounded, so its proofs count only up to that rounding.
"""

import importlib.util
import math
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from overmind.engines.contract import Engine, Prior
from overmind.engines.tables import IMPOSSIBLE
from overmind.engines.traits import Traits
from overmind.models.formats.uai import write_uai

_STEP_SECONDS = 0.005
_ROUNDING = 1e-7  # of each table's entries, at toulbar2's default precision for UAI files
_CHILD = """
import sys, pytoulbar2
solver = pytoulbar2.CFN(verbose=0)
solver.Read(sys.argv[1])
solver.Solve(showSolutions=1, timeLimit=int(sys.argv[2]))
"""


class Toulbar2(Engine):
    name = "toulbar2"
    proves = True
    by_default = compiles = False

    @classmethod
    def available(cls) -> bool:
        return os.name == "posix" and importlib.util.find_spec("pytoulbar2") is not None

    @staticmethod
    def prior(traits: Traits) -> Prior:
        return Prior(0.5, start_work=1e8 + 300.0 * traits.entries, memory=10 * traits.size)

    def search(self) -> Iterator[float]:
        graph = self.problem.graph
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.uai")
            with path.open("w") as file:
                write_uai(graph, file, self.problem.allowed)
            seconds = math.ceil(min(self.work_left / 1e8, 1e6)) + 1  # ends a child that outlives us
            command = [sys.executable, "-c", _CHILD, str(path), str(seconds)]
            with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0, cwd=folder, process_group=0) as child:
                try:
                    yield from self._follow(child)
                finally:
                    child.kill()

    def _follow(self, child: subprocess.Popen[bytes]) -> Iterator[float]:
        assert child.stdout is not None
        process, unread = psutil.Process(child.pid), b""
        while (memory := process.memory_info().rss) <= self.memory_limit:
            self.hold(memory)
            began = time.perf_counter()
            process.resume()
            ready, _, _ = select.select([child.stdout], [], [], _STEP_SECONDS)
            process.suspend()
            if ready:
                if not (output := child.stdout.read(2**20)):
                    return
                *lines, unread = (unread + output).split(b"\n")
                for line in lines:
                    self._read(line)
            yield 1e9 * (time.perf_counter() - began)

    def _read(self, line: bytes) -> None:
        graph, words = self.problem.graph, line.split()
        if len(words) == len(graph.sizes) and b"".join(words).isdigit():
            solution = np.array(words, np.int64)
            if (solution < graph.sizes).all():
                self.offer(solution)
        elif line.startswith(b"Optimum:") and self.best_score() > IMPOSSIBLE:
            self.prove(self.best_score() + _ROUNDING * len(graph.table_start))
