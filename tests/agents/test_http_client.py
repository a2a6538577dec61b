"""The HTTP client for turns: framing, compression and proxies."""

import asyncio
import gzip
import ssl
import subprocess
import zlib
from contextlib import asynccontextmanager

import pytest
from yarl import URL

from voicetestops.agents.http_client import pool
from voicetestops.agents.http_client.exchange import Exchange, ReplyTooLargeError
from voicetestops.agents.http_client.request import HttpRequest
from voicetestops.core.errors import ConfigurationError

_OK = b"HTTP/1.1 200 OK\r\n"
_HELLO_RESPONSE = _OK + b"Content-Length: 5\r\n\r\nHello"
_CHUNKED_HEAD = _OK + b"Transfer-Encoding: chunked\r\n\r\n"


@asynccontextmanager
async def serve(handle_request):
    """Yields the URL of a server that calls `handle_request` with each request's head and the writer."""

    async def handle_connection(reader, writer):
        try:
            while True:
                await handle_request(await reader.readuntil(b"\r\n\r\n"), writer)
        except asyncio.IncompleteReadError, ConnectionError:
            writer.close()

    async with await asyncio.start_server(handle_connection, "127.0.0.1", 0) as server:
        yield URL(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/")


async def send_request(url, headers=None):
    exchange = Exchange(url)
    async with asyncio.timeout(20), open_pool(url) as connection_pool:
        await connection_pool.send_request(HttpRequest(url, None, headers=headers), exchange)
    return exchange


@asynccontextmanager
async def open_pool(url):
    connection_pool = pool.ConnectionPool(url, {})
    try:
        yield connection_pool
    finally:
        await connection_pool.close()


def fetch_response(response, *, segment_length=2**30, closes=True):
    async def write_response(_head, writer):
        for offset in range(0, len(response), segment_length):
            writer.write(response[offset : offset + segment_length])
            await asyncio.sleep(0.001)
        if closes:
            writer.close()

    async def fetch():
        async with serve(write_response) as url:
            return await send_request(url)

    return asyncio.run(fetch())


def encode_compressed(encoding, body):
    return _OK + b"Content-Encoding: %s\r\nContent-Length: %d\r\n\r\n%s" % (encoding, len(body), body)


@pytest.mark.parametrize("segment_length", [1, 1000])
@pytest.mark.parametrize(
    "response",
    [
        _HELLO_RESPONSE,
        _HELLO_RESPONSE + b"surplus",
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + _HELLO_RESPONSE,
        b"HTTP/1.0 200 OK\n\nHello",
        _CHUNKED_HEAD + b"2\r\nHe\r\n3 \r\nllo\r\n0\r\nLink: </a>\r\n\r\n",
        encode_compressed(b"gzip", gzip.compress(b"He", mtime=0) + gzip.compress(b"llo", mtime=0)),
        encode_compressed(b"deflate", zlib.compress(b"Hello")),
        encode_compressed(b"Deflate", zlib.compress(b"Hello", wbits=-zlib.MAX_WBITS)),
        encode_compressed(b"utf-8", b"Hello"),
    ],
)
def test_body_is_read_in_any_framing_and_encoding(response, segment_length):
    exchange = fetch_response(response, segment_length=segment_length)

    assert (exchange.status, exchange.reason, exchange.content) == (200, "OK", b"Hello")
    assert "Link" not in exchange.headers


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (b"", "Server disconnected"),
        (_OK, "Server disconnected"),
        (_HELLO_RESPONSE[:-1], "incomplete"),
        (_CHUNKED_HEAD + b"5\r\nHello\r\n", "incomplete"),
        (b"SSH-2.0-OpenSSH\r\n", "not valid HTTP"),
        (encode_compressed(b"gzip", b"Hello"), "cannot be decompressed"),
    ],
)
def test_broken_response_raises(response, expected_message):
    with pytest.raises(OSError, match=expected_message):
        fetch_response(response)


def test_endless_header_is_rejected():
    with pytest.raises(ReplyTooLargeError):
        fetch_response(_OK + b"Padding: " + b"a" * 41 * 2**20, closes=False)


def test_stream_ends_at_its_final_event():
    body = b"data: 1\n\ndata: [DONE]\n\n"

    assert fetch_response(_CHUNKED_HEAD + b"%x\r\n%s\r\n" % (len(body), body), closes=False).content == body


def test_surplus_response_is_not_the_reply_to_the_next_request(monkeypatch):
    monkeypatch.setattr(pool, "_PROBE_TURN_COUNT", 1)
    monkeypatch.setattr(pool, "_MIN_TURNS_DURING_PROBE", 0)
    heads = []

    async def respond(head, writer):
        heads.append(head)
        writer.write(_HELLO_RESPONSE + (_OK + b"Content-Length: 99\r\n\r\nOther" if heads[1:] else b""))

    async def fetch_contents():
        async with serve(respond) as url, open_pool(url) as connection_pool:
            for delay_s in (0.2, 0, 0):
                exchange = Exchange(url)
                await connection_pool.send_request(HttpRequest(url, None), exchange)
                assert exchange.content == b"Hello"
                await asyncio.sleep(delay_s)

    asyncio.run(asyncio.wait_for(fetch_contents(), 20))

    assert [b"Connection: close" in head for head in heads] == [False] * 3


def test_line_break_in_a_header_is_rejected():
    async def fetch():
        async with serve(None) as url:
            await send_request(url, {"X-Name": "a\r\nX-Other: b"})

    with pytest.raises(ConfigurationError, match="control character"):
        asyncio.run(fetch())


@pytest.fixture
def fetch_through_proxy(monkeypatch):
    def fetch_url(url, handle_request):
        async def fetch():
            async with serve(handle_request) as proxy_url:
                monkeypatch.setenv(f"{url.scheme}_proxy", f"http://me:p%40ss@127.0.0.1:{proxy_url.port}")
                return await send_request(url, {"Authorization": "Bearer key"})

        return asyncio.run(fetch())

    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    return fetch_url


def test_proxy_receives_the_absolute_url_and_its_credentials(fetch_through_proxy):
    heads = []

    async def respond(head, writer):
        heads.append(head)
        writer.write(_HELLO_RESPONSE)

    assert fetch_through_proxy(URL("http://agent.invalid:81/a?b=c"), respond).content == b"Hello"
    assert heads[0].startswith(b"POST http://agent.invalid:81/a?b=c HTTP/1.1\r\nHost: agent.invalid:81\r\n")
    assert b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n" in heads[0]


def test_tunnel_keeps_the_credentials_of_proxy_and_agent_apart(fetch_through_proxy, tmp_path, monkeypatch):
    subprocess.run(
        "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out certificate.pem -subj /CN=agent "
        "-addext subjectAltName=DNS:agent.invalid",
        shell=True,
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "certificate.pem"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    heads = []

    async def respond(head, writer):
        heads.append(head)
        if head.startswith(b"CONNECT"):
            writer.write(_OK + b"\r\n")
            await writer.start_tls(context)
        else:
            writer.write(_HELLO_RESPONSE)

    assert fetch_through_proxy(URL("https://agent.invalid/a"), respond).content == b"Hello"
    assert [head.split()[:2] for head in heads] == [[b"CONNECT", b"agent.invalid:443"], [b"POST", b"/a"]]
    assert [(b"Basic" in head, b"Bearer" in head) for head in heads] == [(True, False), (False, True)]


def test_rejected_tunnel_raises_the_proxys_status(fetch_through_proxy):
    async def reject(_head, writer):
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\n\r\nNo")

    with pytest.raises(OSError, match="HTTP 403 Forbidden"):
        fetch_through_proxy(URL("https://agent.invalid/"), reject)
