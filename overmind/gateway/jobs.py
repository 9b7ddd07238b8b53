"""Routes for jobs."""

import math
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any

import fastapi
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, field_validator

from overmind.broker import messages as m
from overmind.client import Client
from overmind.gateway.following import Following, JobView
from overmind.gateway.refusals import describe
from overmind.models.errors import OvermindError
from overmind.models.evidence import merged_findings
from overmind.models.query import MAX_SECONDS, Query
from overmind.models.service import JobSummary, Label

_WAIT = fastapi.Query(ge=0, le=MAX_SECONDS, description="Seconds to wait for the result before answering 202.")
_STILL_OPEN: dict[int | str, dict[str, Any]] = {202: {"model": JobView, "description": "The job is still open."}}


class JobRequest(Query):
    """A query, and the stored model to put it to."""

    model: Label = Field(description="a stored model's name")
    key: Label | None = Field(None, description="the job's id; submitting it again is the same job")

    @field_validator("evidence", mode="before")
    @classmethod
    def _as_findings(cls, given: object) -> object:
        return merged_findings(given.items()) if isinstance(given, dict) else given


def job_routes(client: Client) -> APIRouter:
    router = APIRouter(prefix="/api/jobs", tags=["jobs"])

    async def answer(asked: m.Submit | m.Watch | m.Cancel, wait: float, request: Request, reply: Response) -> JobView:
        give_up_at = time.monotonic() + wait
        with Following(client, asked) as job:
            await job.change()
            while not job.ended and time.monotonic() < give_up_at and not await request.is_disconnected():
                await job.change()
            view = job.view()
        if view.result is None:
            reply.status_code, reply.headers["Location"] = 202, f"{router.prefix}/{view.job}"
        return view

    @router.post("", responses=_STILL_OPEN)
    async def submit(
        body: JobRequest, request: Request, reply: Response, wait: Annotated[float | None, _WAIT] = None
    ) -> JobView:
        """Start a job. Without `wait`, the answer comes when the job ends."""
        query = Query.model_construct(**{name: getattr(body, name) for name in Query.model_fields})
        submission, _ = client.submission(body.model, query, body.key, acknowledge=wait is not None)
        return await answer(submission, math.inf if wait is None else wait, request, reply)

    @router.get("")
    def list_jobs() -> tuple[JobSummary, ...]:
        """The open jobs, then the latest that ended."""
        return client.status().jobs

    @router.get("/{job}", responses=_STILL_OPEN)
    async def fetch(job: Label, request: Request, reply: Response, wait: Annotated[float, _WAIT] = 0) -> JobView:
        """A job's progress, or its result."""
        return await answer(client.request(m.Watch, job=job), wait, request, reply)

    @router.post("/{job}/cancel")
    async def cancel(job: Label, request: Request, reply: Response) -> JobView:
        """End a job now, with the best answer so far."""
        return await answer(client.request(m.Cancel, job=job), math.inf, request, reply)

    @router.get("/{job}/events", response_class=StreamingResponse)
    async def events(job: Label) -> StreamingResponse:
        """Server-sent events: `progress` with what is new, and last `finished` or `refused`."""
        stream = _events(client, job)
        await anext(stream)
        return StreamingResponse(stream, media_type="text/event-stream")

    return router


async def _events(client: Client, job: str) -> AsyncIterator[str]:
    """The first item is empty. It comes once the job is known, so an unknown one still gets its 404."""
    with Following(client, client.request(m.Watch, job=job)) as following:
        await following.change()
        following.view()
        yield ""
        try:
            async for view in following.news():
                yield f"event: {'finished' if view.result else 'progress'}\ndata: {view.model_dump_json()}\n\n"
        except OvermindError as error:
            yield f"event: refused\ndata: {describe(error)[1].model_dump_json()}\n\n"
