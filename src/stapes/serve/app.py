"""The web application: every route, behind the middleware."""

from typing import NoReturn

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import JSONResponse

from stapes.serve.adapters.asr_webservice import STATUS_PATH, asr_routes
from stapes.serve.adapters.whisper_cpp import whisper_cpp_routes
from stapes.serve.audio_api import audio_routes
from stapes.serve.background.routes import job_routes
from stapes.serve.background.runner import JobRunner
from stapes.serve.connections import LingeringClose
from stapes.serve.keys import ApiKeys
from stapes.serve.middleware import REQUEST_ID_HEADER, AccessPolicy, RequestMiddleware
from stapes.serve.page import page_files, page_routes
from stapes.serve.realtime import realtime_routes
from stapes.serve.repeats import RepeatableRequests
from stapes.serve.responses import WARNINGS_HEADER
from stapes.serve.service import Service
from stapes.serve.settings import Access


def make_app(
    service: Service,
    requests: RepeatableRequests,
    jobs: JobRunner,
    access: Access,
    keys: ApiKeys,
    public: bool,
) -> FastAPI:
    app = FastAPI(
        openapi_url=None,  # its viewers load scripts from other sites
        redirect_slashes=False,
        exception_handlers={HTTPException: _reraise},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    @app.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Response:
        return JSONResponse({"status": service.status}, 200 if service.status == "ok" else 503)

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    files = page_files()
    for router in (
        audio_routes(service, requests),
        job_routes(service, jobs),
        asr_routes(service, requests),
        whisper_cpp_routes(service, requests),
        realtime_routes(service),
        page_routes(service, files),
    ):
        app.include_router(router)
    policy = AccessPolicy(access, keys, public, {"/health", STATUS_PATH, *files})
    app.add_middleware(RequestMiddleware, policy=policy, service=service)
    if access.origins:  # outside the policy: a preflight has no key, and a browser must see the errors too
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=[WARNINGS_HEADER, REQUEST_ID_HEADER, "Location", "Retry-After"],
        )
    app.add_middleware(LingeringClose)
    return app


async def _reraise(request: Request, error: Exception) -> NoReturn:
    """Leave the error to `RequestMiddleware`, which answers in OpenAI's form."""
    raise error
