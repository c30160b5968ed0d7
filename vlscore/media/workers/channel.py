"""Messages between the service and a worker: JSON, and raw bytes beside it. Never a pickle."""

import json
import socket
import struct
from collections.abc import Callable
from typing import Any, TypeVar

Message = tuple[dict[str, Any], bytes]
_LENGTHS = struct.Struct("!QQ")
_CHUNK = 2**20
_T = TypeVar("_T")


class Channel:
    """One end of the socket. Each time that it times out, `between` is called, and may raise."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.between: Callable[[], None] = lambda: None

    def send(self, fields: dict[str, Any], data: bytes = b"") -> None:
        text = json.dumps(fields).encode()
        for part in _LENGTHS.pack(len(text), len(data)) + text, data:
            rest = memoryview(part)
            while rest:
                rest = rest[self._patiently(self.connection.send, rest) :]

    def receive(self) -> Message:
        text_length, data_length = _LENGTHS.unpack(self._read(_LENGTHS.size))
        return json.loads(self._read(text_length)), self._read(data_length)

    def _read(self, length: int) -> bytes:
        parts = []
        while length:
            if not (part := self._patiently(self.connection.recv, min(length, _CHUNK))):
                raise ConnectionResetError
            parts.append(part)
            length -= len(part)
        return b"".join(parts)

    def _patiently(self, transfer: Callable[[Any], _T], argument: Any) -> _T:
        while True:
            try:
                return transfer(argument)
            except TimeoutError:
                self.between()
