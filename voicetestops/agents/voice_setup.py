"""What is prepared for the calls of a test case before any is dialed."""

from dataclasses import dataclass

from voicetestops.audio.buffer import AudioBuffer
from voicetestops.audio.vad_model import VadModel
from voicetestops.call.turn_plan import TurnPlan, TurnPlanner
from voicetestops.core.actions import CallerAction
from voicetestops.settings.options import VoiceOptions
from voicetestops.suite.test_case import TestCase
from voicetestops.transports.base import DialRequest, Transport
from voicetestops.transports.rate_limiter import RateLimiter


@dataclass(frozen=True)
class DurationLimit:
    """The maximum duration of a call's ringing, and of the call from its answer, with its setting's name."""

    seconds: float
    setting_name: str


@dataclass(frozen=True)
class CallSetup:
    """What the calls of one test case share."""

    test_case: TestCase
    transport: Transport
    #: Shared by all test cases.
    dial_limiter: RateLimiter
    options: VoiceOptions
    duration_limit: DurationLimit | None
    vad_model: VadModel
    planner: TurnPlanner
    #: The plans of the actions that were known in advance, by turn index and action.
    plans: dict[tuple[int, CallerAction], TurnPlan]
    asr_language: str
    #: Played when a call from the agent is picked up.
    pickup_audio: AudioBuffer | None = None

    def get_opening_duration_s(self) -> float:
        """Returns how long the caller speaks in its first turn, or 0 if that is not known in advance."""
        plans = (plan for (index, _), plan in self.plans.items() if index == 0)
        return next((plan.audio.duration_s for plan in plans if plan.audio), 0)


def build_dial_request(test_case: TestCase, session_id: str) -> DialRequest:
    """Returns the values that identify a call of `test_case` to the agent."""
    scenario = test_case.scenario
    return DialRequest(
        session_id,
        scenario.caller_id,
        scenario.metadata,
        scenario.tool_results,
        scenario_id=scenario.id,
        answer_as=scenario.answer_as or "person",
    )
