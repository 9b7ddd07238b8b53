"""toulbar2 in a process of its own, which can be killed: `MODE FILE` to race, or `time FILE SECONDS` to time solves."""

import json
import sys
import time
from typing import Any

import pytoulbar2


def solver_for(mode: str) -> Any:
    """The four set-ups of its UAI 2022 entry."""
    shifts_costs = mode in ("vac", "incop")
    solver = pytoulbar2.CFN(
        verbose=-1 if mode == "time" else 0, vac=int(shifts_costs), vns=-4 if mode == "vns" else None
    )
    if shifts_costs:
        solver.Option.VACthreshold, solver.Option.FullEAC, solver.Option.useRASPS = True, True, 1
    if mode == "incop":
        solver.Option.incop_cmd = "0 1 3 idwa 100000 cv v 0 200 1 0 0"
    return solver


def main(mode: str, path: str, seconds: str = "0") -> None:
    for evidence in map(json.loads, sys.stdin):
        solver = solver_for(mode)
        solver.Read(path)
        for variable, state in evidence:
            solver.Assign(variable, state)
        print("ready", flush=True)
        began = time.perf_counter()
        solver.Solve(showSolutions=int(mode != "time"), timeLimit=int(seconds))
        print("took", time.perf_counter() - began, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
