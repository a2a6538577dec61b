"""Serves the demo receptionist at a SIP address, on a teaport socket, or as a Twilio bot."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from voicetestops.core.errors import ConfigurationError
from voicetestops.demo import SERVER_HOST, DemoOptions
from voicetestops.demo.booking.sessions import BookingSessions
from voicetestops.demo.receptionist import GREETINGS
from voicetestops.demo.voice_agent import VoiceReceptionist
from voicetestops.settings.model import Settings
from voicetestops.speech.models import ModelStore
from voicetestops.text.language import get_base_language
from voicetestops.transports.sip.address import SipAddress
from voicetestops.transports.sip.config import BaresipConfig
from voicetestops.transports.sip.connection import listen_for_calls
from voicetestops.transports.teaport.brain import serve_as_brain
from voicetestops.transports.twilio.bot import serve_as_bot

_DEFAULT_SIP_PORT = 5080
_DEFAULT_TWILIO_PORT = 4319
_SIP_USER = "2000"

#: Receives the agent's address.
type _ReadyCallback = Callable[[str], None]
type _ServeFunction = Callable[[VoiceReceptionist, _ReadyCallback], Awaitable[None]]


def serve_calls(
    options: DemoOptions, sessions: BookingSessions, settings: Settings, on_ready: _ReadyCallback
) -> None:
    """Answers calls until interrupted, and records their bookings in `sessions`."""
    language = get_base_language(settings.language or "en")
    if language not in GREETINGS:
        raise ConfigurationError(f"--language: the demo agent speaks {' and '.join(GREETINGS)}.")
    serve_transport = _select_server(options.transport_name, options.port, settings)
    models = ModelStore(settings, partial(print, flush=True))
    receptionist = VoiceReceptionist(models, settings.whisper_model, language, options, sessions)

    async def run_server() -> None:
        try:
            if options.is_brief_booking:
                await _serve_while_loading(receptionist, serve_transport(receptionist, on_ready))
            else:
                await receptionist.recognizer.load()
                await serve_transport(receptionist, on_ready)
        finally:
            await receptionist.recognizer.close()

    asyncio.run(run_server())


async def _serve_while_loading(receptionist: VoiceReceptionist, serving: Awaitable[None]) -> None:
    """For `demo`, whose caller takes longer to start than the recognizer."""
    serving_task = asyncio.ensure_future(serving)
    try:
        await receptionist.recognizer.load()
        await serving_task
    finally:
        serving_task.cancel()
        await asyncio.wait([serving_task])


def _select_server(transport_name: str, port: int | None, settings: Settings) -> _ServeFunction:
    """Validates the transport's settings, so that an error is raised before any model is loaded."""
    if transport_name == "sip":
        return partial(_serve_sip, BaresipConfig(settings), _DEFAULT_SIP_PORT if port is None else port)
    if transport_name == "twilio":
        return partial(_serve_twilio, _DEFAULT_TWILIO_PORT if port is None else port)
    if not settings.teaport_socket:
        raise ConfigurationError(
            "--over teaport needs --teaport-socket, the path that the gateway listens on."
        )
    return partial(_serve_teaport, settings.teaport_socket)


async def _serve_sip(
    config: BaresipConfig, port: int, receptionist: VoiceReceptionist, on_ready: _ReadyCallback
) -> None:
    address = SipAddress(SERVER_HOST, port or _find_free_sip_port(), _SIP_USER)
    async with listen_for_calls(address, config) as server:
        on_ready(str(address))
        while True:
            async with server.answer() as connection:
                await receptionist.handle_call(connection)


async def _serve_twilio(port: int, receptionist: VoiceReceptionist, on_ready: _ReadyCallback) -> None:
    server = await serve_as_bot(SERVER_HOST, port, receptionist.handle_call)
    bound_port = next(iter(server.sockets)).getsockname()[1]
    on_ready(f"ws://{SERVER_HOST}:{bound_port}/stream")
    await server.serve_forever()


async def _serve_teaport(
    socket_path: Path, receptionist: VoiceReceptionist, on_ready: _ReadyCallback
) -> None:
    on_ready(str(socket_path))
    await serve_as_brain(socket_path, receptionist.handle_call)


def _find_free_sip_port() -> int:
    """Returns a port that baresip can bind for UDP and TCP, and whose successor it can bind for TLS."""
    while True:
        with (
            socket.socket() as tcp_socket,
            socket.socket() as tls_socket,
            socket.socket(type=socket.SOCK_DGRAM) as udp_socket,
        ):
            tcp_socket.bind((SERVER_HOST, 0))
            port: int = tcp_socket.getsockname()[1]
            try:
                udp_socket.bind((SERVER_HOST, port))
                tls_socket.bind((SERVER_HOST, port + 1))
            except OSError, OverflowError:
                continue
            return port
