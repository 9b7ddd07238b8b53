"""`overmind solve`."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from overmind.cli.common import (
    Commands,
    Exit,
    add_broker,
    add_command,
    add_json,
    compile_notice,
    connected,
    print_json,
)
from overmind.client import Client, Job, make_query
from overmind.models.errors import InputError
from overmind.models.formats import load
from overmind.models.formats.evidence import load_evidence, merged_findings
from overmind.models.network import Network
from overmind.models.query import Query, Weights
from overmind.models.result import Result

_SETTINGS = {
    "time": (float, "SECONDS"),
    "cores": (int, "N"),
    "seed": (int, "N"),
    "gap": (float, "LOG10"),
    "time_cost": (float, "LOG10"),
    "memory": (int, "MIB"),
    "priority": (int, "N"),
}


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "solve", "find the most probable explanation of evidence", _solve)
    parser.add_argument("model", help="a model file; with --broker, also the name of a stored model")
    parser.add_argument("-e", "--evidence", action="append", default=[], metavar="VAR=STATE", help="one finding")
    parser.add_argument("--evidence-file", metavar="FILE", help="a JSON object of variable to state, or a UAI .evid")
    for name, (kind, metavar) in _SETTINGS.items():
        field = Query.model_fields[name]
        default = f" (default: {field.default:g})" if field.default else ""
        parser.add_argument(
            f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=f"{field.description}{default}"
        )
    parser.add_argument("--engines", metavar="NAME,...", help=Query.model_fields["engines"].description)
    parser.add_argument(
        "--weight",
        action="append",
        default=[],
        metavar="FACTOR=W",
        help=f"a weight in the control law: {', '.join(Weights.model_fields)}",
    )
    parser.add_argument("--key", help="the job's id on a service; repeating it fetches the same job")
    add_broker(parser)
    add_json(parser)


def _solve(arguments: argparse.Namespace) -> int:
    name = arguments.model
    stored = arguments.broker and not Path(name).exists() and not Path(name).suffix and Path(name).name == name
    model = None if stored else load(name)
    findings = [_finding(text, model) for text in arguments.evidence]
    if arguments.evidence_file:
        findings += load_evidence(arguments.evidence_file, model).items()
    evidence, settings = merged_findings(findings), _settings(arguments)
    make_query(evidence, settings)  # report bad input before connecting or compiling
    if model is not None:
        model.allowed_states(evidence)
    with ExitStack() as stack:
        client: Client
        if arguments.broker:
            client = stack.enter_context(connected(arguments))
        else:
            from overmind.embedded import EmbeddedClient

            stack.enter_context(compile_notice())
            client = stack.enter_context(EmbeddedClient(arguments.cores))
        result = follow(client.submit(model or name, evidence, key=arguments.key, **settings))
    return report(result, evidence, as_json=arguments.json)


def follow(job: Job, *, own: bool = True) -> Result:
    """Wait for a job, showing its progress in a terminal. Ctrl-C ends our own job with the best so far."""
    try:
        if sys.stderr.isatty() and not job.ends_within(0.2):
            from overmind.cli.display import show_progress

            show_progress(job)
        return job.wait()
    except KeyboardInterrupt:
        if not own:
            raise
        return job.cancel()


def report(result: Result, evidence: dict[str, str], *, as_json: bool) -> int:
    if as_json:
        print_json(result.model_dump())
    else:
        from overmind.cli.display import show_result

        show_result(result, evidence)
    return Exit.OK if result.assignment is not None else Exit.NO_EXPLANATION


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    settings = {name: value for name in _SETTINGS if (value := getattr(arguments, name)) is not None}
    if arguments.engines:
        settings["engines"] = [name.strip().lower() for name in arguments.engines.split(",") if name.strip()]
    settings["weights"] = dict(_finding(text, None) for text in arguments.weight)
    return settings


def _finding(text: str, model: Network | None) -> tuple[str, str]:
    """Names and states may both hold `=`, so split where the left side is a variable."""
    splits = [(text[:place], text[place + 1 :]) for place, character in enumerate(text) if character == "="]
    if not splits:
        raise InputError(f"{text!r} must be written NAME=VALUE.")
    if len(splits) > 1 and model is not None:
        return next((split for split in splits if split[0] in model.variables), splits[0])
    return splits[0]
