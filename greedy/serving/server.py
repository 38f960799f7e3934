"""The HTTP server: its routes, its replies and its limits."""

import logging
import socket
from typing import Any

import pandas as pd
import uvicorn
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from greedy_core.errors import InputError
from greedy_core.model import Model
from greedy_core.readers.notes import Notes
from greedy_infra.services import open_services

from .bodies import JSON, MEDIA_TYPES, read_body
from .follower import Follower, Loaded

MOST_BODY_BYTES = 64_000_000
MOST_FILE_CELLS = 10_000_000  # in the reply to a file, since a small Parquet file can hold any number of rows
log = logging.getLogger("greedy")


def serve(model: str, host: str = "127.0.0.1", port: int = 5001) -> None:
    """Answer requests until interrupted, always with the version that `model` names at the time."""
    follower = Follower(open_services(), model)
    config = uvicorn.Config(app_for(follower), log_level="warning")
    with _listen(host, port) as listener, follower.following():
        address = f"[{host}]" if listener.family == socket.AF_INET6 else host
        log.info("Serving %s at http://%s:%s", follower.current.version.uri, address, listener.getsockname()[1])
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Can't listen on {host}, port {port}: {error}\nChoose another host or port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # or each reply's body waits for an ACK
    return listener


def app_for(follower: Follower) -> Starlette:
    async def ping(request: Request) -> Response:
        return _reply(follower.current)

    async def invocations(request: Request) -> Response:
        content = await _content(request)
        media_type = _media_type(request)
        if request.query_params:
            raise HTTPException(400, 'The address takes no parameters. Send them in a JSON body, under "params".')
        return await run_in_threadpool(_answer, follower.current, content, media_type)

    async def refusal(request: Request, error: Any) -> Response:
        return _refusal(follower.current, error.status_code, error.detail)

    routes = [Route("/ping", ping), Route("/health", ping), Route("/invocations", invocations, methods=["POST"])]
    return Starlette(routes=routes, exception_handlers={HTTPException: refusal})


async def _content(request: Request) -> bytes:
    content = bytearray()
    try:
        async for part in request.stream():
            content += part
            if len(content) > MOST_BODY_BYTES:
                raise HTTPException(413, f"The body is over {MOST_BODY_BYTES:,} bytes. Send fewer rows at a time.")
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut short.") from None
    return bytes(content)


def _media_type(request: Request) -> str:
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in MEDIA_TYPES:
        raise HTTPException(415, f"Set Content-Type to one of: {', '.join(MEDIA_TYPES)}.")
    return media_type


def _answer(loaded: Loaded, content: bytes, media_type: str) -> Response:
    notes = Notes()
    try:
        predictions = _predictions(loaded.model, content, media_type, notes)
    except InputError as error:
        return _refusal(loaded, 400, str(error))
    return _reply(loaded, predictions=predictions, notes=notes)


def _predictions(model: Model, content: bytes, media_type: str, notes: Notes) -> list[dict[str, Any]]:
    question = read_body(content, media_type, model.preprocessor, notes)
    predictions: list[dict[str, Any]] = []
    for rows in question.chunks:
        answers = model.answer(rows, notes=notes, **question.params.model_dump())
        predictions += _records(answers)
        if media_type != JSON and len(predictions) * answers.shape[1] > MOST_FILE_CELLS:
            raise InputError(f"The reply would hold over {MOST_FILE_CELLS:,} values. Send fewer rows at a time.")
    if not predictions:
        raise InputError("The data has no rows.")
    return predictions


def _records(answers: pd.DataFrame) -> list[dict[str, Any]]:
    """Each row as a dictionary, in which every kind of gap is None."""
    cells = answers.to_numpy(object, na_value=None)
    return [dict(zip(answers.columns, row, strict=True)) for row in cells.tolist()]


def _refusal(loaded: Loaded, status: int, message: str) -> Response:
    return _reply(loaded, status, error_code="BAD_REQUEST", message=message)


def _reply(loaded: Loaded, status: int = 200, **fields: Any) -> Response:
    content = to_json({"model": loaded.version.uri, **fields}, inf_nan_mode="null", fallback=str)
    return Response(content, status, media_type=JSON)
