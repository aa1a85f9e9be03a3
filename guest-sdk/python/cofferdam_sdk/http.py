"""HTTP requests, which the host makes for a node whose job lists the hosts that it may call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import documents


@dataclass
class Request:
    url: str
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | str = b""
    secret: str | None = None
    """The name of one of the job's secrets, which the host adds. The node never sees its value."""


@dataclass
class Response:
    status: int
    headers: dict[str, str]
    """By lower-case name."""
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def text(self) -> str:
        return self.body.decode("utf-8-sig")

    def json(self) -> Any:
        return documents.loads(self.text())


class HttpError(OSError):
    """A request that was refused, or got no reply."""


def _unavailable(requests: Sequence[Request]) -> list[Response | HttpError]:
    return [HttpError("HTTP is available only inside cofferdam") for _ in requests]


transport: Callable[[Sequence[Request]], list[Response | HttpError]] = _unavailable
"""The host, in a component. A native test may put its own function here."""


def send(requests: Sequence[Request]) -> list[Response | HttpError]:
    """Sends the requests concurrently and answers in their order."""
    return transport(requests)


def fetch(
    url: str,
    *,
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    body: bytes | str = b"",
    secret: str | None = None,
) -> Response:
    """Sends one request. Any status is a reply; having none raises HttpError."""
    [reply] = send([Request(url, method, headers or {}, body, secret)])
    if isinstance(reply, HttpError):
        raise reply
    return reply
