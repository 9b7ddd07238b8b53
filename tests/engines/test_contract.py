from overmind.engines.registry import installed_engines
from overmind.engines.testing import EngineContract

for name, engine in installed_engines().items():
    if engine.kind == "best":
        # toulbar2 starts a process for each problem.
        limits = {"seeds": range(4), "most_work": 1e9} if name == "toulbar2" else {}
        globals()[f"Test_{name}"] = type(f"Test_{name}", (EngineContract,), {"engine": engine, **limits})


def test_toulbar2_arrives_by_its_entry_point_and_runs_only_when_named():
    assert not installed_engines()["toulbar2"].by_default
