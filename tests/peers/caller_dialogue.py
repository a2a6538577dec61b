"""Plays an agent's replies to the rule-based caller, without a runner."""

import re
from dataclasses import replace

from voicetestops.callers.factory import create_caller
from voicetestops.core.conversation import Conversation, ConversationTurn, History, Reply
from voicetestops.suite.loader import build_test_case


def remove_punctuation(text):
    """Returns `text` as a recognizer without punctuation or case writes it."""
    text = re.sub(r"[，。？！、：]", "", text)
    return " ".join(re.sub(r"[,.?!;—]|:(?!\d)", " ", text.lower()).split())


class Dialogue:
    """A conversation in which the test supplies each reply."""

    def __init__(self, facts, opening="Hello.", *, is_transcribed=False, secrets=(), **profile):
        scenario = {"id": "a", "caller": {"opening": opening, "facts": facts, **profile}}
        self.caller = create_caller(replace(build_test_case("Suite", scenario), secrets=secrets))
        self._is_transcribed = is_transcribed
        self.turns = []
        self.action = self._plan_action()

    def reply(self, spoken, tools=None):
        """Returns what the caller says after `spoken`, or None if it hangs up."""
        self.turns.append(
            ConversationTurn(
                Reply(spoken=spoken, tools=tools), 0, self.action.text, is_transcribed=self._is_transcribed
            )
        )
        self.action = self._plan_action()
        return self.action.text if self.action else None

    def get_end_reason(self):
        return self.to_conversation().end_reason

    def get_problem(self):
        """Returns the problem that the report would have if the conversation ended here."""
        return self.to_conversation().caller_problem

    def to_conversation(self):
        return self.caller.annotate_conversation(Conversation(turns=tuple(self.turns)))

    def _plan_action(self):
        # The rule-based caller never suspends, so it needs no event loop.
        try:
            self.caller.plan_next_turn(History(None, self.turns)).send(None)
        except StopIteration as stop:
            return stop.value
        raise AssertionError("the caller suspended")
