"""Runs the CLIPS rules of gardener.clp as a front end to OVERMIND: on $OVERMIND_BROKER if set, or else in this process.

pip install clipspy && python examples/gardener.py
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import clips
from rich.prompt import Prompt

import overmind

HERE = Path(__file__).parent


def consult(client: overmind.Client, observe: Callable[[str, Sequence[str]], str]) -> list[str]:
    """The rules' advice. `observe` is given a variable and its states, and returns the state seen."""
    model, rules = overmind.load(HERE / "greenhouse.bif"), clips.Environment()
    advice: list[str] = []

    def explain() -> str:
        findings = {fact["variable"]: fact["state"] for fact in rules.find_template("finding").facts()}
        result = client.solve(model, findings, time=1)
        for variable, state in (result.assignment or {}).items():
            rules.find_template("explained").assert_fact(variable=variable, state=state)
        return result.status

    rules.define_function(lambda name: observe(name, model.states[model.variable_index(name)]), "observe")
    rules.define_function(explain)
    rules.define_function(advice.append, "advise")
    rules.load(str(HERE / "gardener.clp"))
    rules.reset()
    rules.run()
    if not any(rules.find_template("verdict").facts()):  # CLIPS halts on an exception, and does not raise it
        raise overmind.ServiceError("The consultation stopped before it had an explanation.")
    return advice


if __name__ == "__main__":
    url = os.environ.get("OVERMIND_BROKER")
    with overmind.connect(url) if url else overmind.EmbeddedClient() as service:
        lines = consult(service, lambda name, states: Prompt.ask(name, choices=list(states), case_sensitive=False))
    print(*lines or ["Nothing needs doing."], sep="\n")
