"""Decides whose fault it is when an endpoint rejects the shape of a request, or answers in another."""

from dataclasses import replace

from voicetestops.agents.protocol_mismatch import get_mismatch_cause
from voicetestops.core.conversation import Capability, Conversation
from voicetestops.core.results import Report
from voicetestops.suite.test_case import TestCase


class ProtocolEvidence:
    """An agent that has replied, in this run or in the baseline, is known to speak the protocol.

    In the same way, a mapping's `state` path is known to be right once it has selected a state.
    """

    def __init__(self, agent_kind: str, baseline: Report | None) -> None:
        self._has_replied = bool(
            baseline
            and baseline.agent.kind in (agent_kind, "unknown")
            and any(turn.assistant for scenario in baseline.scenarios for turn in scenario.turns)
        )
        self._has_reported_state = baseline is not None and any(
            turn.state is not None or scenario.fetched_state is not None
            for scenario, turn in baseline.iter_turns()
        )
        self._first_mismatch: str | None = None

    def record_conversation(self, conversation: Conversation) -> None:
        """Takes note of any reply in `conversation`."""
        self._has_replied |= bool(conversation.turns)
        if not (self._has_reported_state or conversation.state_path_error):
            self._has_reported_state = conversation.final_state is not None

    def is_undecided(self, test_case: TestCase, conversation: Conversation) -> bool:
        """Returns whether `conversation` has a mismatch that a later reply would make a failure."""
        if conversation.state_path_error and not self._has_reported_state:
            return any(
                check.required_capability is Capability.STATE for _, _, check in test_case.iter_checks()
            )
        return not self._has_replied and get_mismatch_cause(conversation.agent_error) is not None

    def attribute_mismatch(self, conversation: Conversation) -> Conversation:
        """Makes a mismatch an error of the settings, or else the agent's failure, without the hint."""
        if conversation.state_path_error and self._has_reported_state:
            conversation = replace(conversation, state_path_error=None)
        cause = get_mismatch_cause(conversation.agent_error)
        if cause is None:
            return conversation
        if self._has_replied:
            return replace(conversation, agent_error=cause)
        # A response may quote its request, and equal messages are reported once.
        self._first_mismatch = self._first_mismatch or conversation.agent_error
        return replace(conversation, agent_error=None, setup_error=self._first_mismatch)
