"""The routes under /v1/jobs."""

import threading
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.responses import JSONResponse

from stapes.serve.background.runner import JobRunner, no_such_job
from stapes.serve.background.store import Job
from stapes.serve.errors import ApiError
from stapes.serve.rendering import while_connected
from stapes.serve.requests import (
    NEED_SPEAKERS,
    parse_request,
    receive_form,
    take_output,
    text_fields,
    unused_field_warnings,
)
from stapes.serve.responses import Transcript, complete_response
from stapes.serve.service import Service
from stapes.serve.speakers import without_extras

_NO_LIST = "a server without keys lists no jobs, as it cannot tell whose they are"


def job_routes(service: Service, runner: JobRunner) -> APIRouter:
    router = APIRouter(prefix="/v1/jobs")

    def describe(job: Job) -> dict[str, Any]:
        expires_at = runner.expires_at(job)
        return {
            "id": job.id,
            "object": "job",
            "status": job.status,
            "model": job.request.model,
            "task": job.request.options["task"],
            "files": job.file_names,
            "created_at": int(job.created_at),
            "expires_at": expires_at and int(expires_at),
            "progress": {"done": round(job.done_s, 3), "total": job.total_s and round(job.total_s, 3)},
            "error": job.error and ApiError(*job.error).fields(),
            "warnings": job.warnings,
        }

    @router.post("")
    async def submit(request: Request) -> Response:
        async with receive_form(service, request) as form:
            params = parse_request(service, form)
            if params.stream:
                raise ApiError.invalid("stream", "a job is not streamed; ask for its progress by its id")
            # Its format is chosen later, and subtitles and documents need the times of words.
            params = replace(params, options={"word_timestamps": True} | params.options)
            await service.models.check_options(params.model, without_extras(params.options))
            job = await runner.submit(request.state.owner, form, params)
        return JSONResponse(describe(job), 202, {"Location": f"/v1/jobs/{job.id}"})

    @router.get("")
    async def jobs(request: Request) -> Response:
        if request.state.owner is None:
            return JSONResponse({"object": "list", "data": [], "warnings": [_NO_LIST]})
        return JSONResponse(
            {"object": "list", "data": [*map(describe, runner.owned_by(request.state.owner))]}
        )

    @router.get("/{id}")
    async def status(request: Request, id: str) -> Response:
        return JSONResponse(describe(runner.get(request.state.owner, id)))

    @router.get("/{id}/result")
    async def result(request: Request, id: str) -> Response:
        job, texts = runner.get(request.state.owner, id), text_fields(request.query_params.multi_items())
        params = replace(job.request, output=take_output(texts, job.request.output))
        if job.error:
            raise ApiError(*job.error)
        if job.status != "completed":
            raise ApiError(409, "job_not_completed", f"the job is {job.status}, so it has no result")

        def respond(cancel: threading.Event) -> Response:
            if (result := runner.store.result(job)) is None:
                raise no_such_job()
            if params.output.format in NEED_SPEAKERS and result.segments and not result.speakers:
                raise ApiError.invalid("response_format", "the job did not tell speakers apart")
            warnings = [*job.warnings, *unused_field_warnings(texts)]
            return complete_response(Transcript(params, result, warnings), cancel)

        with service.downloads.acquire():
            return await while_connected(service, request, respond)

    @router.post("/{id}/cancel")
    async def cancel(request: Request, id: str) -> Response:
        await runner.cancel(job := runner.get(request.state.owner, id))
        return JSONResponse(describe(job))

    @router.delete("/{id}")
    async def delete(request: Request, id: str) -> Response:
        await runner.delete(job := runner.get(request.state.owner, id))
        return JSONResponse({"id": job.id, "object": "job", "deleted": True})

    return router
