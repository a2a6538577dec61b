"""Places SIP calls, each from its own baresip process."""

import asyncio
import logging
import resource
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from voicetestops.core.conversation import Capability
from voicetestops.core.errors import AgentError
from voicetestops.core.results import AgentIdentity
from voicetestops.settings.transports import SipOptions
from voicetestops.transports.base import (
    Connection,
    DialRequest,
    Transport,
)
from voicetestops.transports.rate_limiter import RateLimiter
from voicetestops.transports.sip.address import (
    Route,
    find_route,
)
from voicetestops.transports.sip.baresip import Baresip, run_baresip
from voicetestops.transports.sip.config import (
    Account,
)
from voicetestops.transports.sip.dialog import Dialog
from voicetestops.transports.sip.errors import (
    create_call_error,
    has_status_code,
    is_authentication_failure,
)
from voicetestops.transports.sip.headers import build_headers
from voicetestops.transports.sip.nat import NatTraversal, run_stun_responder
from voicetestops.transports.sip.nat_probe import NatProbe
from voicetestops.transports.sip.outgoing import OutgoingConnection
from voicetestops.transports.sip.ping import probe_udp_port, request_options, send_keep_alives
from voicetestops.transports.sip.profile import SipProfile
from voicetestops.transports.sip.registration import wait_for_registration
from voicetestops.utils.urls import strip_credentials

logger = logging.getLogger(__name__)

_OPTIONS_TIMEOUT_S = 8
#: Starting many baresip processes at once would stall the calls in progress.
_MIN_START_INTERVAL_S = 0.04
#: From this many calls on, contention for the CPU would cause more jitter than coarser timers do.
_MIN_CPU_SAVING_CONCURRENCY = 50
#: Of one call and its `secondCall`: pipes, sockets and audio files.
_DESCRIPTORS_PER_SCENARIO = 24
_SHARED_DESCRIPTOR_COUNT = 256
#: Twilio's default limit is one call per second. The margin covers network jitter.
_DEFAULT_REMOTE_DIAL_INTERVAL_S = 1.1


class SipTransport(Transport):
    """Calls --sip-uri, through a proxy and after registering if the options specify them."""

    capabilities = frozenset({Capability.SIP, Capability.DTMF, Capability.TRANSFER})

    def __init__(self, options: SipOptions) -> None:
        """Raises ConfigurationError for invalid options, and DependencyError if baresip is unusable."""
        self.identity = AgentIdentity(kind="sip", target=strip_credentials(options.sip_uri or ""))
        self._profile = SipProfile(options)
        self._nat_probe = NatProbe(self._profile)
        self._stun_server = options.sip_stun
        self._public_ip = options.sip_public_address
        self._calls_per_second = options.sip_calls_per_second
        self._start_limiter = RateLimiter()
        self._dial_limiter = RateLimiter()
        self._saves_cpu = False

    def get_caller_id(self, scenario_caller_id: str | None) -> str | None:
        """Returns the user of the From address."""
        return self._profile.get_from_address(scenario_caller_id).user

    def validate_request(self, request: DialRequest) -> None:
        """Raises ConfigurationError if baresip cannot send the metadata, or only through its command line."""
        self._profile.validate_request(request)

    async def open(self, concurrency: int) -> None:
        """Raises the limit of open files if necessary. The usual 1024 is enough for about 100 calls."""
        self._saves_cpu = concurrency >= _MIN_CPU_SAVING_CONCURRENCY
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        required_count = _SHARED_DESCRIPTOR_COUNT + _DESCRIPTORS_PER_SCENARIO * concurrency
        if hard_limit != resource.RLIM_INFINITY:
            required_count = min(required_count, hard_limit)
        if soft_limit != resource.RLIM_INFINITY and soft_limit < required_count:
            with suppress(OSError, ValueError):  # A call that then lacks a descriptor reports that.
                resource.setrlimit(resource.RLIMIT_NOFILE, (required_count, hard_limit))

    @asynccontextmanager
    async def dial(self, request: DialRequest) -> AsyncIterator[Connection]:
        """Starts a baresip process and sends the INVITE. On exit, baresip hangs up and terminates.

        An AgentError from the block becomes a ConfigurationError if the network explains it.
        """
        route = await find_route(self._profile.next_hop)
        traversal = await self._nat_probe.get_traversal(route)
        await self._start_limiter.wait(_MIN_START_INTERVAL_S)
        connection = None
        try:
            async with self._start_user_agent(route, traversal, request) as baresip:
                await self._dial_limiter.wait(self._get_dial_interval_s(route))
                connection = OutgoingConnection(baresip, route, partial(self._create_rejection, baresip))
                async with connection, self._run_call(baresip, connection, route):
                    yield connection
        except AgentError as error:
            if connection and (network_error := connection.find_network_cause(error)):
                raise network_error from error
            raise
        finally:
            if connection and (warning := connection.hang_up_warning):
                logger.warning(warning)

    @asynccontextmanager
    async def _run_call(
        self, baresip: Baresip, connection: OutgoingConnection, route: Route
    ) -> AsyncIterator[None]:
        logger.debug("Dialing through %s", self._profile.next_hop.host_and_port)
        response = await baresip.dial(self._profile.request_parameters)
        if not response["ok"]:
            connection.mark_ended(baresip.recent_log_lines[-1].rpartition(": ")[2])
        probe_task = asyncio.create_task(
            probe_udp_port(route, connection.mark_ended, lambda: connection.has_remote_responded)
        )
        keep_alive_task = asyncio.create_task(send_keep_alives(baresip, self._profile))
        try:
            yield
        finally:
            probe_task.cancel()
            keep_alive_task.cancel()

    def _get_dial_interval_s(self, route: Route) -> float:
        if self._calls_per_second:
            return 1 / self._calls_per_second
        return _DEFAULT_REMOTE_DIAL_INTERVAL_S if route.is_remote else 0

    async def verify_registration(self) -> None:
        """Registers and unregisters, without placing a call. Raises AgentError or SetupError on failure."""
        async with self._start_user_agent(await find_route(self._profile.next_hop), NatTraversal()):
            pass

    async def send_options_ping(self, *, require_authentication: bool) -> str:
        """Sends OPTIONS, which rings no phone, and returns the status. Any status proves reachability.

        Raises AgentError or SetupError if no response arrives. With `require_authentication`, also raises
        ConfigurationError if the server rejects the credentials.
        """
        route = await find_route(self._profile.next_hop)
        async with self._start_user_agent(route, NatTraversal()) as baresip:
            status = await request_options(
                baresip, self._profile, route, min(_OPTIONS_TIMEOUT_S, self._profile.timeout_s)
            )
        if is_authentication_failure(status):
            if require_authentication:
                raise create_call_error(self._profile.build_failure(status, self._profile.next_hop))
        elif not has_status_code(status):
            raise create_call_error(self._profile.build_failure(status, self._profile.next_hop))
        return status

    def _create_rejection(self, baresip: Baresip, reason: str) -> Exception:
        dialog = baresip.dialog or Dialog()
        response = dialog.response if reason.startswith(str(dialog.status)) else None
        failure = self._profile.build_failure(reason, self._profile.next_hop)
        return create_call_error(replace(failure, response=response, was_challenged=dialog.was_challenged))

    @asynccontextmanager
    async def _start_user_agent(
        self, route: Route, traversal: NatTraversal, request: DialRequest | None = None
    ) -> AsyncIterator[Baresip]:
        """Yields a baresip process, registered if there is a registrar. `route` leads to the next hop."""
        registrar_accounts = []
        if self._profile.registrar:
            registrar_hop = self._profile.proxy or self._profile.registrar
            registrar_route = await find_route(registrar_hop)
            registrar_accounts.append(
                self._profile.build_registrar_account(self._profile.registrar, registrar_route)
            )
        async with AsyncExitStack() as stack:
            stun_server = self._stun_server
            if public_ip := self._public_ip or (None if stun_server else traversal.public_ip):
                stun_server = await stack.enter_async_context(run_stun_responder(public_ip))
            caller_account = Account(
                self._profile.get_from_address(request.caller_id if request else None),
                self._profile.username,
                proxy=self._profile.get_first_hop(route, traversal),
                headers=build_headers(request, self._profile.headers) if request else self._profile.headers,
                stun_server=stun_server,
            )
            accounts = [caller_account, *registrar_accounts]
            baresip = await stack.enter_async_context(
                run_baresip(
                    self._profile.config,
                    accounts,
                    local_ip=route.local_ip,
                    password=self._profile.password,
                    saves_cpu=self._saves_cpu,
                )
            )
            if self._profile.registrar:
                await wait_for_registration(baresip, self._profile, registrar_hop, registrar_route)
            yield baresip
