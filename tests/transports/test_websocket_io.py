"""The direct reads and writes of a WebSocket, against the library's own server."""

import asyncio

import pytest
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from voicetestops.transports.websocket import open_websocket
from voicetestops.transports.websocket_io import dispatch_messages, write_messages


def run_with_server(handle_connection, use_socket):
    async def run():
        async with serve(handle_connection, "127.0.0.1", 0) as server:
            port = server.sockets[0].getsockname()[1]
            async with await open_websocket(f"ws://127.0.0.1:{port}/", [], credential_hint="") as socket:
                return await use_socket(socket)

    return asyncio.run(run())


async def read_all(socket):
    messages = []
    with pytest.raises(ConnectionClosed) as closure:
        await dispatch_messages(socket, messages.append)
    return messages, closure.value


def test_whole_and_fragmented_messages_keep_their_order():
    async def send_messages(server_socket):
        await server_socket.send("early")
        await server_socket.recv()
        for message in ["one", ["t", "w", "o"], b"three", [b"fo", b"ur"], "五"]:
            await server_socket.send(message)

    async def read_messages(socket):
        await (await socket.ping())  # The first message is queued by now.
        await socket.send("ready")
        return await read_all(socket)

    messages, _ = run_with_server(send_messages, read_messages)
    assert messages == ["early", "one", "two", b"three", b"four", "五"]


def test_invalid_text_closes_the_socket():
    async def send_invalid_text(server_socket):
        await server_socket.send(b"\xff", text=True)
        await server_socket.wait_closed()

    messages, closure = run_with_server(send_invalid_text, read_all)
    assert (messages, closure.sent.code) == ([], 1007)


def test_messages_of_each_length_encoding_arrive_intact():
    expected = [unit * length for length in (0, 125, 126, 65_535, 65_536) for unit in ("a", b"b")]

    async def echo_messages(server_socket):
        for _ in expected:
            await server_socket.send(await server_socket.recv())

    async def write_and_read(socket):
        write_messages(
            socket, [(True, item.encode()) if isinstance(item, str) else (False, item) for item in expected]
        )
        return await read_all(socket)

    assert run_with_server(echo_messages, write_and_read)[0] == expected
