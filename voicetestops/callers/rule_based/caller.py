"""Decides what the rule-based caller says in each turn."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

from voicetestops.callers.rule_based import problems
from voicetestops.callers.rule_based.blame import has_write_call
from voicetestops.callers.rule_based.composition import compose_response
from voicetestops.callers.rule_based.corrections import raise_pending_corrections
from voicetestops.callers.rule_based.dictation import spell_answers, use_keypad
from voicetestops.callers.rule_based.guesses import limit_guesses
from voicetestops.callers.rule_based.memory import CallerMemory, Statement
from voicetestops.callers.rule_based.phrasing import Line, Phrasing
from voicetestops.callers.rule_based.recovery import record_exchange, recover_from_rejection
from voicetestops.callers.rule_based.response import Response
from voicetestops.callers.rule_based.uncertainty import (
    describe_open_uncertainty,
    list_unrequested_keys,
    record_ignored_statement,
    review_uncertainties,
)
from voicetestops.callers.rules import RuleMatcher
from voicetestops.callers.simulated import SimulatedCaller
from voicetestops.callers.utterance import Utterance
from voicetestops.core.conversation import Conversation, ConversationTurn, History, Reply
from voicetestops.core.messages import format_message
from voicetestops.suite.test_case import TestCase
from voicetestops.text.questions.prompts import PromptKind
from voicetestops.text.questions.replies import ParsedReply, Signal, parse_reply
from voicetestops.text.words import count_words

#: After this many consecutive replies that neither ask nor promise anything, the caller says goodbye.
_MAX_IDLE_REPLIES = 2
#: A transcript this short, in which nothing is recognized, is more likely garbled than a statement.
_MAX_GARBLED_WORDS = 6
_MAX_REPEAT_REQUESTS = 2
#: Beside one of these, "is scheduled" describes an earlier booking, or one that is not final.
_ONGOING_KINDS = frozenset(
    {PromptKind.REQUEST, PromptKind.CHOICE, PromptKind.CONFIRMATION, PromptKind.CONSENT}
)
_LIKELY_LINES = (
    Line.CONFIRM,
    Line.CONSENT,
    Line.DECLINE,
    Line.WAIT,
    Line.ACKNOWLEDGE,
    Line.REPEAT,
    Line.NOTHING_ELSE,
    Line.THANKS,
    Line.GOODBYE,
)
_WARM_UP_REPLIES = {
    "en": "Friday at 7 pm, is that right? One moment. Would you like a reminder? What's your name?",
    "zh": "周五晚上7点，对吗？请稍等。需要短信吗？请问您贵姓？",
}
_CLOSING_KINDS = frozenset({PromptKind.FURTHER_HELP, PromptKind.INTENT, PromptKind.PRESENCE})


class RuleBasedCaller(SimulatedCaller):
    """Answers by its rules, and else from its facts. It is deterministic."""

    def __init__(self, test_case: TestCase) -> None:
        super().__init__(test_case)
        scripted_texts = (turn.user for turn in test_case.scenario.turns if turn.user)
        opening = self.profile.opening or next(scripted_texts, "")
        self._memory = CallerMemory(self.facts, self.profile.corrections, opening, test_case.secrets)
        self._language = test_case.language
        self._phrasing = Phrasing(self._language)
        self._rule_matcher = RuleMatcher(self.profile.rules)
        self._last_utterance: Utterance | None = None
        self._idle_reply_count = 0
        #: A question after the agent's last action cannot explain what that action lacked.
        self._keys_unrequested_at_action: tuple[str, ...] = ()

    def list_likely_texts(self) -> Sequence[str]:
        """Returns the usual answers, and compiles the patterns so that they do not stall a call."""
        memory, phrasing = self._memory, self._phrasing
        turn = ConversationTurn(
            Reply(spoken=_WARM_UP_REPLIES.get(self._language, "")), None, is_transcribed=True
        )
        compose_response(Response(deepcopy(memory), phrasing, turn, parse_reply(turn.reply.spoken)))
        texts = [phrasing.get_line(line) for line in _LIKELY_LINES]
        for is_labelled in (False, True):
            answers = map(memory.get_answer, memory.facts)
            texts += [phrasing.format_answer(answer, is_labelled=is_labelled) for answer in answers]
        for key, value in memory.pending_corrections.items():
            texts.append(phrasing.format_change(memory.facts_by_key[key], value, is_denial=True))
        return texts

    async def plan_utterance(self, history: History) -> Utterance | None:
        """Returns the answer to the last reply."""
        turn = history.turns[-1] if history.turns else history.greeting
        if self._last_utterance is None:
            for earlier_turn in history.turns:
                self._memory.record_utterance(earlier_turn.caller_text)
        if turn is None:
            self._last_utterance = self._say(format_message("caller.reason.greet", "greets"), Line.HELLO)
        else:
            self._last_utterance = self._respond(turn)
        return self._last_utterance

    def annotate_conversation(self, conversation: Conversation) -> Conversation:
        """Also reports an uncertain answer as the problem, if it could explain a failure."""
        keys = {*self._keys_unrequested_at_action, *list_unrequested_keys(self._memory)}
        conversation = replace(
            super().annotate_conversation(conversation), unrequested_keys=tuple(sorted(keys))
        )
        if conversation.caller_problem:
            return conversation
        problem = describe_open_uncertainty(self._memory, conversation.end_reason)
        return replace(conversation, caller_problem=problem)

    def _respond(self, turn: ConversationTurn) -> Utterance | None:
        reply = parse_reply(turn.reply.spoken)
        if has_write_call(turn.reply.tools or ()):
            self._keys_unrequested_at_action = list_unrequested_keys(self._memory)
        self._update_completion(reply)
        response = Response(self._memory, self._phrasing, turn, reply)
        if self._is_after_farewell(reply):
            return self._conclude(response)
        earlier_keys = self._memory.given_keys.copy()
        utterance = self._apply_rules(turn.reply.spoken) or self._answer(response)
        if utterance:
            self._idle_reply_count = 0
        utterance = utterance or self._manage_dialogue(response)
        record_exchange(response)
        if utterance and (text := utterance.text.rstrip(".。")):
            is_repeat = response.is_repetition or Signal.MISUNDERSTANDING in reply.signals
            repeated_keys = frozenset(() if is_repeat else earlier_keys.intersection(response.answers))
            self._memory.statements.append(Statement(text, turn.reply.spoken, repeated_keys))
        return None if self.has_given_up else utterance

    def _update_completion(self, reply: ParsedReply) -> None:
        """An acknowledgment such as "Done." resembles a result, so a later question reopens the task."""
        memory = self._memory
        has_new_facts = len(memory.given_keys) < len(memory.facts) and not memory.has_received_summary
        is_collecting = has_new_facts and not reply.kinds <= {PromptKind.FURTHER_HELP, PromptKind.PRESENCE}
        is_ongoing = is_collecting or not reply.kinds.isdisjoint(_ONGOING_KINDS)
        if memory.last_exchange.is_correction and not reply.kinds <= _CLOSING_KINDS:
            is_ongoing = True  # "Done" is about the correction.
        if Signal.COMPLETION in reply.signals and not is_ongoing:
            memory.is_task_complete = True
        elif is_ongoing and not memory.has_received_summary and PromptKind.INTENT not in reply.kinds:
            memory.is_task_complete = False

    def _is_after_farewell(self, reply: ParsedReply) -> bool:
        """Returns whether the caller has said goodbye, and `reply` leaves no question or action open."""
        has_said_farewell = self._last_utterance is not None and self._last_utterance.is_farewell
        # After a goodbye, a phrase without a question mark is a pleasantry.
        has_question = any(
            prompt.kind not in _CLOSING_KINDS
            and (prompt.kind is not PromptKind.FRAGMENT or "?" in prompt.text)
            for prompt in reply.prompts
        )
        is_promise = reply.signals & (Signal.PROMISE | Signal.TRANSFER) is Signal.PROMISE
        # A no to an early "Anything else?" may be followed by the summary.
        has_declined_early = self._last_utterance is not None and (
            self._last_utterance.text == self._phrasing.get_line(Line.NOTHING_ELSE)
        )
        is_continued = has_declined_early and not reply.signals & (Signal.FAREWELL | Signal.COMPLETION)
        return has_said_farewell and not (is_promise or has_question or is_continued)

    def _conclude(self, response: Response) -> Utterance | None:
        is_asked = not response.reply.kinds.isdisjoint(_CLOSING_KINDS)
        if is_asked and self._memory.count_event("question after farewell") == 1:
            reason = format_message("caller.reason.nothing_else", "needs nothing else")
            return self._say(reason, Line.NOTHING_ELSE, Line.GOODBYE, is_farewell=True)
        return None

    def _apply_rules(self, reply_text: str) -> Utterance | None:
        utterance = self._rule_matcher.apply_rules(reply_text)
        if utterance:
            self.problem = self._rule_matcher.problem or self.problem
            self._memory.record_utterance(utterance.text)
        return utterance

    def _answer(self, response: Response) -> Utterance | None:
        """Returns the answer to the reply's questions and read-backs, or None if it has none."""
        memory, reply = self._memory, response.reply
        compose_response(response)
        recover_from_rejection(response)
        limit_guesses(response)
        if response.is_miss and self._may_be_misheard(response):
            memory.forget_events("unanswered")
            return self._ask_for_repeat()
        # The agent attends to a correction first, so a miss beside it is not counted.
        if response.corrections or not (response.is_miss or memory.given_keys.issuperset(response.answers)):
            memory.forget_events("unanswered")
        utterance = use_keypad(response, self._language) if Signal.KEYPAD in reply.signals else None
        if utterance:
            response.uncertainty = None
        review_uncertainties(response)
        if utterance:
            return utterance
        self.has_given_up = response.is_stuck
        if response.problem:
            self.problem = response.problem
        elif response.is_stuck and response.uncertainty:
            self.problem = response.uncertainty.problem
        if PromptKind.SPELLING in reply.kinds and not response.corrections:
            return spell_answers(response)
        return response.build_utterance()

    def _may_be_misheard(self, response: Response) -> bool:
        """Counts a transcript of which nothing is understood, and returns whether to ask for a repeat."""
        reply, memory = response.reply, self._memory
        if not response.turn.is_transcribed or Signal.KEYPAD in reply.signals:
            return False
        if response.answers or response.corrections or response.line or reply.refusal or reply.offer:
            return False
        # The count restarts when the conversation advances. A repeat with the same transcript is no help.
        is_transcribed_alike = any(
            prompt.text in memory.last_exchange.prompt_texts for prompt in reply.prompts
        )
        request_count = memory.count_event("unclear", str(len(memory.given_keys)))
        return request_count <= _MAX_REPEAT_REQUESTS and not is_transcribed_alike

    def _manage_dialogue(self, response: Response) -> Utterance | None:
        """Responds to a reply that asks for no fact and no decision."""
        memory, turn = self._memory, response.turn
        signals, kinds = response.reply.signals, response.reply.kinds
        if Signal.TRANSFER in signals:
            reason = format_message("caller.reason.transfer", "accepts the transfer")
            return self._say(reason, Line.THANKS, is_farewell=True)
        is_misunderstood = Signal.MISUNDERSTANDING in signals or PromptKind.REPEAT in kinds
        if is_misunderstood and turn.caller_text and PromptKind.INTENT not in kinds:
            reason = format_message("caller.reason.repeat", "repeats its last utterance")
            return replace(self._last_utterance or Utterance(turn.caller_text, reason), reason=reason)
        if Signal.PROMISE in signals and Signal.FAREWELL not in signals:
            self._idle_reply_count = 0
            line = Line.NOTHING_ELSE if PromptKind.FURTHER_HELP in kinds else Line.WAIT
            return self._say(format_message("caller.reason.wait", "waits for the promised action"), line)
        if kinds & {PromptKind.INTENT, PromptKind.SMALL_TALK} and not memory.is_task_complete:
            return self._state_intent(turn, is_small_talk=PromptKind.INTENT not in kinds)
        if kinds == {PromptKind.PRESENCE} and not memory.is_task_complete:
            return self._say(format_message("caller.reason.present", "is still on the line"), Line.PRESENT)
        if not (kinds & _CLOSING_KINDS or Signal.FAREWELL in signals or memory.is_task_complete):
            self._idle_reply_count += 1
            is_garbled = (
                turn.is_transcribed and not signals and count_words(turn.reply.spoken) <= _MAX_GARBLED_WORDS
            )
            is_repeated = turn.reply.spoken == memory.last_exchange.reply_text and memory.has_received_summary
            if self._idle_reply_count <= _MAX_IDLE_REPLIES and not is_repeated:
                record_ignored_statement(response)
                reason = format_message("caller.reason.acknowledge", "acknowledges")
                return self._ask_for_repeat() if is_garbled else self._say(reason, Line.ACKNOWLEDGE)
            if is_garbled:
                self.problem = problems.describe_unclear_transcript(turn.reply.spoken)
        return self._close(response)

    def _close(self, response: Response) -> Utterance | None:
        raise_pending_corrections(response)
        if response.corrections:
            return response.build_utterance()
        if response.reply.prompts:
            reason = format_message("caller.reason.nothing_else", "needs nothing else")
            # Before the result, "anything else?" is about the order, which a goodbye would abandon.
            lines = (
                [Line.NOTHING_ELSE, Line.GOODBYE] if self._memory.is_task_complete else [Line.NOTHING_ELSE]
            )
            is_final = self._memory.is_task_complete or not any(
                "before" in p.text for p in response.reply.prompts
            )
            return self._say(reason, *lines, is_farewell=is_final)
        return self._say(
            format_message("caller.reason.done", "is done"), Line.THANKS, Line.GOODBYE, is_farewell=True
        )

    def _state_intent(self, turn: ConversationTurn, *, is_small_talk: bool) -> Utterance:
        if opening := self._memory.opening:
            sentences = [self._phrasing.get_line(Line.SMALL_TALK), opening] if is_small_talk else [opening]
            reason = format_message("caller.reason.opening", "repeats its opening")
            return Utterance(self._phrasing.join_sentences(sentences), reason)
        self.problem = problems.describe_missing_opening(turn.reply.spoken)
        self.has_given_up = self._memory.count_event("no opening") > 1
        return self._say(format_message("caller.reason.greet", "greets"), Line.HELLO)

    def _ask_for_repeat(self) -> Utterance:
        reason = format_message("caller.reason.unclear", "did not understand the reply")
        return Utterance(self._phrasing.get_line(Line.REPEAT), reason, is_non_answer=True)

    def _say(self, reason: str, *lines: Line, is_farewell: bool = False) -> Utterance:
        return Utterance(self._phrasing.join_lines(*lines), reason, is_farewell=is_farewell)
