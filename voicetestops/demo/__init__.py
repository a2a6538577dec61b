"""A demo receptionist to test against, and the faults that can be injected into it."""

from enum import StrEnum
from typing import NamedTuple


class Fault(StrEnum):
    """The values of --fault."""

    CLIPPED_GREETING = "clipped-greeting"
    NO_GREETING = "no-greeting"
    ONE_WAY_AUDIO = "one-way-audio"
    DEAD_AIR = "dead-air"
    IGNORES_BARGE_IN = "ignores-barge-in"
    FALSE_BARGE_IN = "false-barge-in"
    INTERRUPTS_CALLER = "cuts-in"
    LATENCY_CREEP = "latency-creep"
    REPEATS_ITSELF = "repeats-itself"
    EARLY_HANGUP = "early-hangup"
    NO_HANGUP = "no-hangup"
    DTMF_IGNORED = "dtmf-ignored"
    FAILED_TRANSFER = "failed-transfer"
    CHOPPY_AUDIO = "choppy-audio"
    SPEAKS_MARKUP = "speaks-markup"
    ECHO_BARGE_IN = "echo-barge-in"
    STALE_CORRECTION = "stale-correction"
    PHANTOM_BOOKING = "phantom-booking"
    DOUBLE_BOOKING = "double-booking"


class DemoOptions(NamedTuple):
    """Selects the demo agent's transport and behavior."""

    #: "http" or a call transport.
    transport_name: str
    fault: str | None = None
    #: None selects the transport's default, and 0 any free port.
    port: int | None = None
    #: The port of the state URL on a call transport. Over HTTP, `port` serves it.
    state_port: int | None = None
    #: Determines the order and wording of the booking questions. None varies them on every run.
    seed: int | None = None
    #: Greets as the restaurant, and keeps the call short: asks for two values at a time, reads back only the
    #: party size, day and time, and does not reprompt.
    is_brief_booking: bool = False


class DemoAddresses(NamedTuple):
    """Where a running demo agent is reached."""

    agent: str
    #: The value for --state-url.
    state_url: str


FAULTS = tuple(fault.value for fault in Fault)
#: These are in the backend, and occur over text too. The others occur only on a call.
BOOKING_FAULTS = (Fault.STALE_CORRECTION, Fault.PHANTOM_BOOKING, Fault.DOUBLE_BOOKING)
#: Only SIP has a message that requests a transfer.
SIP_ONLY_FAULTS = (Fault.FAILED_TRANSFER,)
TRANSPORT_NAMES = ("sip", "teaport", "twilio")

#: The voices' speeds in a brief booking. From a faster caller, ASR loses a repeated digit.
BRIEF_AGENT_SPEED = 1.3
BRIEF_CALLER_SPEED = 1.15

#: The demo agent listens on loopback only.
SERVER_HOST = "127.0.0.1"
