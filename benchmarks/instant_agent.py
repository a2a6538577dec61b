"""An HTTP agent with minimal CPU overhead. It prints its port at start-up.

Usage: python instant_agent.py DELAY_SECONDS [REPLIES]

REPLIES is a JSON file that maps each caller text, or each "SCENARIO_ID TURN_INDEX", to its reply.
Without it, the reply is fixed.
"""

import asyncio
import json
import re
import sys
from contextlib import suppress
from pathlib import Path

_CALLER_TEXT = re.compile(rb'"customerText": ?"([^"]*)"')
_TURN = re.compile(rb'"scenarioId": ?"([^"]*)".*?"turnIndex": ?(\d+)')


def _encode_response(reply: str) -> bytes:
    body = json.dumps({"spoken": reply}).encode()
    return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (
        len(body),
        body,
    )


async def _serve_requests(delay_s: float, replies: dict[str, str]) -> None:
    fixed_response = _encode_response("We are open from nine to five on weekdays.")
    responses = {text.encode(): _encode_response(reply) for text, reply in replies.items()}

    def find_response(body: bytes) -> bytes:
        return responses.get(_CALLER_TEXT.findall(body)[0]) or responses[b" ".join(_TURN.findall(body)[0])]

    async def handle_connection(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while headers := await reader.readuntil(b"\r\n\r\n"):
                body = b""
                if length_match := re.search(rb"(?i)content-length: (\d+)", headers):
                    body = await reader.readexactly(int(length_match[1]))
                if delay_s:
                    await asyncio.sleep(delay_s)
                writer.write(find_response(body) if responses else fixed_response)
        writer.close()

    server = await asyncio.start_server(handle_connection, "127.0.0.1", 0, backlog=500)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    replies = json.loads(Path(sys.argv[2]).read_bytes()) if sys.argv[2:] else {}
    asyncio.run(_serve_requests(float(sys.argv[1]), replies))
