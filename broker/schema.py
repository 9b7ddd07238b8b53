"""The JSON Schema of the messages that clients send and receive. `python -m overmind.broker.schema` prints it."""

import json
from typing import Any

from pydantic.json_schema import models_json_schema

from overmind.broker.codec import PROTOCOL_VERSION
from overmind.broker.messages import Message, PutModel, Reply, Request


def protocol_schema() -> dict[str, Any]:
    """`put_model` is left out: it carries a model in our own arrays, where other clients upload its file."""
    kinds = [kind for kind in Message.types.values() if issubclass(kind, Request | Reply) and kind is not PutModel]
    definitions = models_json_schema([(kind, "validation") for kind in kinds])[1]["$defs"]
    for kind in kinds:
        own = definitions[kind.__name__]
        own["properties"] = {"version": {"const": PROTOCOL_VERSION}, "type": {"const": kind.type_name}} | own[
            "properties"
        ]
        own["required"] = ["version", "type", *own["required"]]
    for side in (Request, Reply):
        members = [{"$ref": f"#/$defs/{kind.__name__}"} for kind in kinds if issubclass(kind, side)]
        definitions[side.__name__] = {"oneOf": members}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"OVERMIND protocol, version {PROTOCOL_VERSION}",
        "oneOf": [{"$ref": "#/$defs/Request"}, {"$ref": "#/$defs/Reply"}],
        "$defs": definitions,
    }


if __name__ == "__main__":
    print(json.dumps(protocol_schema(), indent=1))
