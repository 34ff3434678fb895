"""How do other programs reach a server? The same handler behind uvicorn, on 127.0.0.1 only."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from labkit.errors import LabkitError
from labkit.serving.handler import MAX_BODY_BYTES, handle, refuse
from labkit.serving.protocol import Refusal, Server

HOST = "127.0.0.1"
LOCAL_NAMES = (HOST, "localhost")
MAX_ACTIVE_REQUESTS = 4  # each has a KV cache of its own; the rest wait their turn


def serve(load: Callable[[], Server], port: int, announce: Callable[[Server, str], None]) -> None:
    """Run until interrupted. Port 0 picks a free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise LabkitError(f"Cannot listen on port {port}: {error.strerror}. Try another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a token is sent as soon as it exists

    # torch keeps a pool of workers for each thread that calls it, so one thread does all the model's work.
    worker = ThreadPoolExecutor(1)
    server = worker.submit(load).result()
    active = asyncio.Semaphore(MAX_ACTIVE_REQUESTS)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        request, run = Request(scope, receive), asyncio.get_running_loop().run_in_executor
        try:
            body = await _read(request)
        except ClientDisconnect:
            return
        if _is_local(request):
            response = await run(worker, handle, server, request.method, scope["path"], body)
        else:
            response = refuse(Refusal("This server answers only programs on this machine.", 403))

        async def pieces() -> AsyncIterator[bytes]:
            async with active:
                while (piece := await run(worker, next, response.body, None)) is not None:
                    yield piece

        await StreamingResponse(pieces(), response.status, media_type=response.content_type)(
            scope, receive, send
        )

    announce(server, f"http://{HOST}:{listener.getsockname()[1]}/v1")
    config = uvicorn.Config(
        app, interface="asgi3", lifespan="off", ws="none", log_level="warning", timeout_graceful_shutdown=1
    )
    uvicorn.Server(config).run([listener])


async def _read(request: Request) -> bytes:
    """Past the limit the rest is discarded, so that the client can finish sending and hear the refusal."""
    body = bytearray()
    async for piece in request.stream():
        if len(body) <= MAX_BODY_BYTES:
            body += piece
    return bytes(body)


def _is_local(request: Request) -> bool:
    """A web page can reach loopback through the user's browser, but it shows in Host or Origin."""
    origin = request.headers.get("origin", HOST).rpartition("/")[2]
    return all(name.partition(":")[0] in LOCAL_NAMES for name in (request.headers.get("host", HOST), origin))
