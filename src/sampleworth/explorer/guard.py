"""Keep other web pages away from the explorer, and the explorer's page away from everything else.

Listening on loopback is not enough. Any site that the user visits can send requests here (its Origin gives it away),
or point its own name at 127.0.0.1 and read the replies (its Host does).
"""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_own(headers: Headers) -> bool:
    """Whether a request names this machine, and comes from this server's page or from no page at all.

    Any port will do, so that a tunnel from another one works.
    """
    host = headers.get("host", "").lower()
    name, _, port = host.rpartition(":")
    is_local = host in _LOOPBACK or (name in _LOOPBACK and port.isdecimal())
    return is_local and headers.get("origin", f"http://{host}").lower() == f"http://{host}"


def guarded(app: ASGIApp) -> ASGIApp:
    """The same application, for its own page only."""

    async def check(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or is_own(Headers(scope=scope)):
            await app(scope, receive, with_headers)
        else:
            refusal = PlainTextResponse("The explorer answers only its own page, at 127.0.0.1 or localhost.", 403)
            await refusal(scope, receive, with_headers)

    return check
