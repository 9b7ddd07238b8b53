"""Errors as HTTP responses, all of one shape."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from overmind.models import errors
from overmind.models.record import Record

_STATUSES: tuple[tuple[type[errors.OvermindError], int, str], ...] = (
    (errors.UnknownModelError, 404, "unknown_model"),
    (errors.UnknownJobError, 404, "unknown_job"),
    (errors.ConflictError, 409, "conflict"),
    (errors.InputError, 400, "input"),
    (errors.BusyError, 429, "busy"),
    (errors.JobFailedError, 500, "failed"),
    (errors.OvermindError, 503, "unavailable"),
)


class Refusal(Record):
    reason: str
    message: str


def describe(error: Exception) -> tuple[int, Refusal]:
    if isinstance(error, HTTPException):
        return error.status_code, Refusal(reason="http", message=error.detail)
    if isinstance(error, RequestValidationError):
        return 400, Refusal(reason="input", message=f"The request is malformed: {errors.list_faults(error.errors())}.")
    status, reason = next((status, reason) for kind, status, reason in _STATUSES if isinstance(error, kind))
    return status, Refusal(reason=reason, message=str(error))


def refusal(error: Exception) -> JSONResponse:
    status, body = describe(error)
    headers = error.headers if isinstance(error, HTTPException) else {"Retry-After": "1"} if status == 429 else None
    return JSONResponse(body.model_dump(), status, headers)
