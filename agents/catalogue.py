"""The overseer's answers to requests about models."""

from collections.abc import Collection
from typing import NamedTuple

from overmind.agents.journal import Journal, summarise
from overmind.broker.messages import (
    DeleteModel,
    DescribeModel,
    ListModels,
    Models,
    PutModel,
    Refused,
    Reply,
    Request,
    UploadModel,
    Variables,
)
from overmind.models.errors import BusyError, InputError
from overmind.models.formats import parse


class Parsed(NamedTuple):
    """An upload after its slow part: a model to store, or a refusal."""

    upload: UploadModel
    outcome: PutModel | Refused


def parse_upload(upload: UploadModel) -> Parsed:
    try:
        model = parse(upload.content)
    except InputError as error:
        return Parsed(upload, Refused(id=upload.id, reason="input", message=str(error)))
    return Parsed(upload, PutModel(id=upload.id, reply_to=upload.reply_to, model=model, name=upload.name))


def unknown_model(request: Request, label: str) -> Refused:
    return Refused(id=request.id, reason="unknown_model", message=f"The service has no model named {label!r}.")


def answer(
    journal: Journal, request: PutModel | ListModels | DescribeModel | DeleteModel, in_use: Collection[str]
) -> Reply:
    match request:
        case PutModel(model=model, name=name):
            try:
                journal.put_model(model, name, in_use)
            except BusyError as error:
                return Refused(id=request.id, reason="busy", message=str(error))
            return Models(id=request.id, models=(summarise(model, name),))
        case DescribeModel(name=name):
            summary = journal.find_model(name)
            stored = journal.model(summary.digest) if summary else None
            if stored is None:
                return unknown_model(request, name)
            return Variables(id=request.id, variables=dict(zip(stored.variables, stored.states, strict=True)))
        case DeleteModel(name=name) if not journal.forget_name(name):
            return unknown_model(request, name)
    return Models(id=request.id, models=tuple(journal.named_models()))
