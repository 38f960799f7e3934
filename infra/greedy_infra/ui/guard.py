"""The only way in to a web page that `greedy ui` serves: a local port that lets in the user's own browser.

The page's server listens on a Unix socket in a private folder. An address with the gate's token gives the browser a
cookie, and the gate passes on only the requests that carry it and come from the page itself.
"""

import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import uvicorn
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

# These keep other pages, those on other local ports included, from framing an answer or loading it as an image.
_FOR_ITS_OWN_PAGE = {"Cross-Origin-Resource-Policy": "same-origin", "X-Frame-Options": "SAMEORIGIN"}


class Gate:
    """An ASGI app in front of the server at a Unix socket."""

    def __init__(self, server: Path, port: int) -> None:
        self._port = port
        self._transport = httpx.AsyncHTTPTransport(uds=str(server))
        self._token = secrets.token_urlsafe(24)
        self._tickets: set[str] = set()
        self._cookie = f"greedy-{port}"  # a browser keeps one set of cookies for all of a host's ports

    @property
    def address(self) -> str:
        """The address that lets a browser in for as long as the gate is open."""
        return self._address_with(self._token)

    def single_use_address(self) -> str:
        """An address to start a browser with, since every user of a machine can read a program's arguments."""
        ticket = secrets.token_urlsafe(24)
        self._tickets.add(ticket)
        return self._address_with(ticket)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._answer(Request(scope, receive))
        response.headers.update(_FOR_ITS_OWN_PAGE)
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        offered = request.query_params.get("token", "")
        if offered in self._tickets or self._is_token(offered):
            self._tickets.discard(offered)
            welcome = RedirectResponse("/", status_code=303)
            welcome.set_cookie(self._cookie, self._token, httponly=True, samesite="lax")
            return welcome
        if not self._is_token(request.cookies.get(self._cookie, "")):
            return PlainTextResponse("Open the whole address that `greedy ui` printed.", status_code=401)
        own_origin = f"http://{request.headers.get('host')}"
        if request.headers.get("origin", own_origin) != own_origin:
            return PlainTextResponse("Requests from other pages are refused.", status_code=403)
        return await self._pass_on(request)

    async def _pass_on(self, request: Request) -> Response:
        target = request.scope["raw_path"] + (b"?" + request.scope["query_string"] if request.url.query else b"")
        url = httpx.URL("http://localhost", raw_path=target)
        passed = httpx.Request(request.method, url, headers=request.headers.raw, content=await request.body())
        answer = await self._transport.handle_async_request(passed)
        response = StreamingResponse(answer.aiter_raw(), answer.status_code, background=BackgroundTask(answer.aclose))
        response.raw_headers = [(name.lower(), value) for name, value in answer.headers.raw]
        return response

    def _is_token(self, offered: str) -> bool:
        return secrets.compare_digest(offered.encode(), self._token.encode())

    def _address_with(self, token: str) -> str:
        return f"http://127.0.0.1:{self._port}/?token={token}"


@contextmanager
def open_gate(server: Path) -> Iterator[Gate]:
    """Serve a gate on a free loopback port, for the length of the block."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        gate = Gate(server, listener.getsockname()[1])
        config = uvicorn.Config(
            gate,
            ws="none",
            lifespan="off",
            log_level="critical",
            server_header=False,
            date_header=False,
            timeout_graceful_shutdown=1,
        )
        web = uvicorn.Server(config)
        thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield gate
        finally:
            web.should_exit = True
            thread.join()
