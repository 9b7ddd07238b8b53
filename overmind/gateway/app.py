"""The gateway's routes, put together behind its guard."""

from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from overmind.client import Client
from overmind.gateway.catalogue import model_routes
from overmind.gateway.guard import Guard
from overmind.gateway.jobs import job_routes
from overmind.gateway.monitoring import monitoring_routes
from overmind.gateway.refusals import Refusal, refusal
from overmind.models.errors import OvermindError

_DASHBOARD = Path(__file__).parent / "dashboard"


def make_app(client: Client, token: str | None) -> ASGIApp:
    app = FastAPI(
        title="OVERMIND",
        version=version("overmind-inference"),
        docs_url=None,  # FastAPI's viewers load their scripts from the internet
        redoc_url=None,
        responses={"default": {"model": Refusal, "description": "The request was refused, or the job failed."}},
    )
    for routes in (job_routes, model_routes, monitoring_routes):
        app.include_router(routes(client))
    for kind in (OvermindError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, lambda _, error: refusal(error))
    app.add_route("/", lambda _: FileResponse(_DASHBOARD / "index.html"), include_in_schema=False)
    app.mount("/dashboard", StaticFiles(directory=_DASHBOARD))
    return Guard(app, token)
