"""A loaded scenario, with the suite and the document that it comes from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from voicetestops.checks.base import Check
from voicetestops.checks.call_control import CallRejected
from voicetestops.core.conversation import Capability, JsonObject
from voicetestops.core.errors import Location
from voicetestops.core.results import GREETING_INDEX, WHOLE_CALL_INDEX
from voicetestops.suite.document import Document
from voicetestops.suite.merchant import Merchant
from voicetestops.suite.model import PAUSE_PATTERN, Greeting, Limits, Scenario, Suite, Turn
from voicetestops.suite.source_map import Key
from voicetestops.text.language import detect_language, get_base_language

if TYPE_CHECKING:
    from voicetestops.suite.expansion import ScenarioSource

#: The capability that each of these fields of `Turn` requires when it is set.
_TURN_FIELD_CAPABILITIES = {
    "dtmf": Capability.DTMF,
    "silence_ms": Capability.CALL,
    "drop_connection": Capability.RECONNECTION,
    "interrupt_after_ms": Capability.CALL,
    "backchannel_after_ms": Capability.CALL,
    "hang_up_after_ms": Capability.CALL,
    "wait_for": Capability.TRANSCRIPTION,
}


class CapabilityRequirement(NamedTuple):
    """A capability that a test case requires of the agent, and the part of the scenario that requires it."""

    capability: Capability
    #: With `keys`, the arguments for `TestCase.locate_turn`.
    turn_index: int
    keys: tuple[Key, ...]


_DEFAULT_LIMITS = Limits.model_construct()


@dataclass(frozen=True, eq=False)
class TestCase:
    """One scenario of a suite, ready to run.

    A `turn_index` is GREETING_INDEX, WHOLE_CALL_INDEX or the index of a turn. It may exceed the scripted
    turns, because a simulated caller generates turns that the suite does not list.
    """

    # Stops pytest from collecting this class because of its name.
    __test__ = False

    suite: Suite
    document: Document
    #: The index of the scenario in the suite.
    index: int
    #: From the scenario's `merchant` or `merchantRef`.
    merchant: Merchant | None
    #: The value of --language.
    default_language: str | None
    #: The location of the row of `each` that the scenario was generated from, such as "bookings.csv:7".
    row: str | None = None
    #: The values that the suite reads from the environment, which no output may contain.
    secrets: tuple[str, ...] = field(default=(), repr=False)
    #: Set if the suite has `vars`, `defaults`, `each` or an extension key.
    source: ScenarioSource | None = None

    @cached_property
    def scenario(self) -> Scenario:
        """The scenario as the suite file defines it."""
        return self.suite.scenarios[self.index]

    @property
    def title(self) -> str:
        """The scenario's title, or its id if it has none."""
        return self.scenario.title or self.scenario.id

    @property
    def selector_ids(self) -> tuple[str, ...]:
        """The values of --scenario that select it: its id and, for a row, the id that all rows share."""
        if self.source and self.source.row:
            return str(self.source.definition.get("id", self.scenario.id)), self.scenario.id
        return (self.scenario.id,)

    @cached_property
    def language(self) -> str:
        """The base language code: the declared one, or else the one detected from the scenario's text."""
        declared_language = self.scenario.language or self.suite.language or self.default_language
        if declared_language:
            return get_base_language(declared_language)
        caller = self.scenario.caller
        utterances = [turn.user or "" for turn in self.scenario.turns]
        if caller:
            utterances += [caller.opening or "", *(rule.say for rule in caller.rules)]
        if language := detect_language(PAUSE_PATTERN.sub("", " ".join(utterances))):
            return language
        # Keys and goals are for the suite's readers, who may write in another language than the caller.
        fact_text = " ".join(caller.facts.values()) if caller else ""
        goal = (caller.goal or "") if caller else ""
        phrases = [phrase for _, _, check in self.iter_checks() for phrase in getattr(check, "phrases", [])]
        for text in (fact_text, " ".join(phrases), goal, self.suite.name):
            if language := detect_language(text):
                return language
        return "en"

    @cached_property
    def merchant_facts(self) -> JsonObject | None:
        """The merchant as the JSON object that agents and judges receive."""
        return self.merchant.model_dump(by_alias=True) if self.merchant else None

    @property
    def expects_rejection(self) -> bool:
        """Whether the scenario's own call, rather than a second call, is expected to be rejected."""
        if self.scenario.second_call:
            return False
        if self.scenario.answer_as in ("busy", "no-answer"):
            return True
        return any(isinstance(check, CallRejected) for check in self.scenario.expect)

    @property
    def has_first_utterance(self) -> bool:
        """Whether the caller can start the conversation, instead of answering the agent's greeting."""
        caller = self.scenario.caller
        return bool(self.scenario.turns or (caller and (caller.opening or caller.goal)))

    def get_caller_text(self, turn_index: int) -> str:
        """Returns the caller's text, a bracketed description of another action, or "" if it is unscripted."""
        turn = self._get_scripted_turn(turn_index)
        if turn is None:
            return ""
        if turn.user:
            return turn.user
        if turn.audio:
            return f"[{turn.audio}]"
        if turn.dtmf:
            return f"[keys {turn.dtmf}]"
        if turn.silence_ms:
            return f"[silent for {turn.silence_ms} ms]"
        return "[the connection drops]"

    def get_limits(self, turn_index: int) -> Limits:
        """Returns the suite's limits, overridden by the scenario's and then by the turn's."""
        turn = self._get_scripted_turn(turn_index)
        turn_limits = turn.limits if turn else None
        values: dict[str, int] = {}
        for limits in (self.suite.limits, self.scenario.limits, turn_limits):
            if limits:
                values |= limits.model_dump(exclude_none=True)
        return _DEFAULT_LIMITS.model_copy(update=values) if values else _DEFAULT_LIMITS

    def get_checks(self, turn_index: int) -> list[Check]:
        """Returns the checks at `turn_index`. An unscripted turn has none."""
        if turn_index == WHOLE_CALL_INDEX:
            return self.scenario.expect
        if turn_index == GREETING_INDEX:
            return self.scenario.greeting_checks
        turns = self.scenario.turns
        return turns[turn_index].expect if turn_index < len(turns) else []

    def iter_checks(self) -> Iterator[tuple[int, int, Check]]:
        """Yields the turn index, the index within `expect`, and the check, for every check."""
        return iter(self._indexed_checks)

    @cached_property
    def _indexed_checks(self) -> list[tuple[int, int, Check]]:
        return [
            (turn_index, check_index, check)
            for turn_index in (WHOLE_CALL_INDEX, GREETING_INDEX, *range(len(self.scenario.turns)))
            for check_index, check in enumerate(self.get_checks(turn_index))
        ]

    def iter_capability_requirements(self) -> Iterator[CapabilityRequirement]:
        """Yields a requirement for each part of the scenario that not every agent supports."""
        scenario = self.scenario
        if scenario.greeting_checks:
            yield CapabilityRequirement(Capability.GREETING, GREETING_INDEX, ())
        for turn_index, turn in enumerate(scenario.turns):
            for capability, key in _iter_turn_capabilities(turn):
                yield CapabilityRequirement(capability, turn_index, (key,))
        if scenario.caller:
            yield CapabilityRequirement(Capability.TRANSCRIPTION, WHOLE_CALL_INDEX, ("caller",))
            if not self.has_first_utterance:
                yield CapabilityRequirement(Capability.GREETING, WHOLE_CALL_INDEX, ("caller", "opening"))
        if scenario.answer_as:
            yield CapabilityRequirement(Capability.OUTBOUND, WHOLE_CALL_INDEX, ("answerAs",))
        if scenario.line:
            yield CapabilityRequirement(Capability.CALL, WHOLE_CALL_INDEX, ("line",))
        if isinstance(scenario.greeting, Greeting) and scenario.greeting.wait_for:
            yield CapabilityRequirement(Capability.TRANSCRIPTION, GREETING_INDEX, ("waitFor",))
        for turn_index, check_index, check in self.iter_checks():
            if check.required_capability:
                yield CapabilityRequirement(check.required_capability, turn_index, ("expect", check_index))
            if check.asr_policy:
                yield CapabilityRequirement(Capability.TRANSCRIPTION, turn_index, ("expect", check_index))

    def get_audio_path(self, turn: Turn) -> Path | None:
        """Returns the path of the recording that `turn` plays, if it has one."""
        return self.document.resolve_path(turn.audio) if turn.audio else None

    def list_input_files(self) -> list[Path]:
        """Returns the paths of the suite file, and of the merchant, audio and CSV files of the scenario."""
        references = [self.scenario.merchant_ref, *(turn.audio for turn in self.scenario.turns)]
        paths = [self.document.resolve_path(reference) for reference in references if reference]
        if self.source and self.source.data_path:
            paths.append(self.source.data_path)
        return [self.document.path, *paths]

    def locate(self, *keys: Key) -> Location:
        """Returns the source location of `keys` within the scenario, or of their nearest ancestor."""
        return self.document.locate(("scenarios", self.index, *keys))

    def locate_turn(self, turn_index: int, *keys: Key) -> Location:
        """Returns the source location of `keys` within a turn, or of their nearest ancestor.

        The location of an unscripted turn is that of `turns`, or of the scenario if it has no such key.
        """
        if turn_index == WHOLE_CALL_INDEX:
            return self.locate(*keys)
        if turn_index == GREETING_INDEX:
            return self.locate("greeting", *keys)
        return self.locate("turns", turn_index, *keys)

    def _get_scripted_turn(self, turn_index: int) -> Turn | None:
        turns = self.scenario.turns
        return turns[turn_index] if 0 <= turn_index < len(turns) else None


def _iter_turn_capabilities(turn: Turn) -> Iterator[tuple[Capability, str]]:
    """Yields each capability that `turn` requires, with the suite key that requires it."""
    if turn.audio and turn.user is None:
        yield Capability.RECORDED_AUDIO, "audio"
    if turn.user and "[" in turn.user and PAUSE_PATTERN.search(turn.user):
        yield Capability.CALL, "user"
    if turn.model_fields_set.isdisjoint(_TURN_FIELD_CAPABILITIES):
        return
    for field_name, capability in _TURN_FIELD_CAPABILITIES.items():
        value = getattr(turn, field_name)
        # A delay of 0 counts as set.
        if value is not None and value is not False:
            yield capability, Turn.model_fields[field_name].alias or field_name
