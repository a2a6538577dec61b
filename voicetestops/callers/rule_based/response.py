"""The caller's response to one reply, while it is being composed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from voicetestops.callers.rule_based.memory import CallerMemory, Uncertainty, UncertaintyKind
from voicetestops.callers.rule_based.phrasing import Line, Phrasing
from voicetestops.callers.rule_based.problems import describe_unanswered_question
from voicetestops.callers.rule_based.selection import Answer
from voicetestops.callers.utterance import Utterance
from voicetestops.core.conversation import ConversationTurn
from voicetestops.core.messages import format_message, join_messages
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.prompts import Prompt, PromptKind
from voicetestops.text.questions.replies import ParsedReply, Signal
from voicetestops.text.questions.slots import Slot
from voicetestops.text.values.model import ReadBack

#: The caller gives up after this many different questions that it cannot answer.
_MAX_UNANSWERED_QUESTIONS = 6


class Prediction(NamedTuple):
    """The classifier's probabilities that a reply asks for anything, and for each fact by its key."""

    request_probability: float
    probabilities: Mapping[str, float]


@dataclass(slots=True)
class Response:
    """A reply, and the parts of the utterance that responds to it, in the order in which they are said."""

    memory: CallerMemory
    phrasing: Phrasing
    turn: ConversationTurn
    reply: ParsedReply
    read_backs: dict[str, ReadBack] = field(default_factory=dict)
    #: By key, the sentence that corrects or changes a fact.
    corrections: dict[str, str] = field(default_factory=dict)
    #: A yes or no. A correction replaces it.
    line: Line | None = None
    line_reason: str = ""
    answers: dict[str, Answer] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    #: The reasons for `corrections` and `remarks`.
    reasons: list[str] = field(default_factory=list)
    #: The keys of the facts that are stated last, for the agent to pick from.
    listed_keys: list[str] = field(default_factory=list)
    #: Set once the classifier has seen the reply.
    prediction: Prediction | None = None
    uncertainty: Uncertainty | None = None
    #: Why the conversation cannot advance, other than by `uncertainty`.
    problem: str | None = None
    #: `problem` or a miss has occurred too often for the conversation to advance.
    is_stuck: bool = False
    is_farewell: bool = False
    #: The caller declines an alternative to one of its values.
    is_refusal: bool = False
    #: The result of `_count_miss`, which a revised response must not call again.
    _is_exhausted: bool | None = None

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to say so far."""
        return not (self.line or self.answers or self.corrections or self.remarks or self.listed_keys)

    @property
    def is_miss(self) -> bool:
        """Whether a question gets no answer."""
        return self.uncertainty is not None and self.uncertainty.kind is UncertaintyKind.MISS

    @property
    def is_certain(self) -> bool:
        """Whether the reply was recognized, and nothing was guessed."""
        if self.uncertainty or any(answer.is_guess for answer in self.answers.values()):
            return False
        return bool(self.reply.prompts or self.reply.signals & ~Signal.KEYPAD or self.read_backs)

    @property
    def is_repetition(self) -> bool:
        """Whether the agent asks to hear something again."""
        return not self.reply.kinds.isdisjoint({PromptKind.REPEAT, PromptKind.SPELLING})

    def get_last_prompt(self) -> Prompt:
        """Takes a reply without a recognized question as a request in unknown words."""
        if self.reply.prompts:
            return self.reply.prompts[-1]
        text = self.turn.reply.spoken
        return Prompt(PromptKind.REQUEST, normalize_text(text), text)

    def set_line(self, line: Line, reason: str) -> None:
        """Sets the yes or no, unless an earlier question has set it."""
        if self.line is None:
            self.line, self.line_reason = line, reason

    def add_answers(self, answers: Iterable[Answer]) -> None:
        """Adds `answers`. Two different parts of one fact become the whole fact."""
        for answer in answers:
            key = answer.fact.key
            is_other_part = key in self.answers and self.answers[key].value != answer.value
            self.answers[key] = self.memory.get_answer(answer.fact) if is_other_part else answer

    def add_remark(self, sentence: str, reason: str) -> None:
        """Adds a sentence after the answers."""
        self.remarks.append(sentence)
        self.reasons.append(reason)

    def set_uncertainty(
        self,
        kind: UncertaintyKind,
        prompt: Prompt,
        candidates: Iterable[FactDescription],
        key: str | None = None,
    ) -> None:
        """Records that `prompt`, which gets the fact `key` if any, may mean one of `candidates`."""
        if not self.is_miss:
            self.uncertainty = Uncertainty(
                kind, prompt, frozenset(fact.key for fact in candidates) - {key}, key
            )

    def report_unanswered(
        self,
        prompt: Prompt,
        slot: Slot | None = None,
        line: Line = Line.UNKNOWN,
        candidates: Iterable[FactDescription] = (),
    ) -> None:
        """Records that no fact answers `slot` of `prompt` (by default its first), and says `line`."""
        if self.is_miss:
            return
        slot = slot or next(iter(prompt.slots), None)
        keys = frozenset(fact.key for fact in candidates)
        self.uncertainty = Uncertainty(
            UncertaintyKind.MISS, prompt, keys, problem=describe_unanswered_question(prompt, slot)
        )
        if self._is_exhausted is None:
            self._is_exhausted = self._count_miss(prompt, slot)
        is_advancing = not self.memory.given_keys.issuperset(self.answers)
        self.is_stuck = self._is_exhausted and not (self.memory.is_agent_looping or is_advancing)
        self.add_remark(
            self.phrasing.get_line(Line.REST_UNKNOWN if self.answers else line),
            format_message("caller.reason.unknown", "has no fact for the question"),
        )

    def _count_miss(self, prompt: Prompt, slot: Slot | None) -> bool:
        """Returns whether this question, or too many others, went unanswered before."""
        # A question may be repeated in other words, so any of its nouns identifies it.
        topics = {term.stem for term in slot.focus if not term.is_generic} if slot else set()
        is_repeated = (
            max(self.memory.count_event("unanswered", topic) for topic in topics or {prompt.text}) > 1
        )
        return self.memory.count_event("unanswered") > _MAX_UNANSWERED_QUESTIONS or is_repeated

    def list_facts(self, facts: Sequence[FactDescription]) -> None:
        """States `facts` for the agent to pick from, instead of a default answer or a miss."""
        self.listed_keys = [fact.key for fact in facts]
        self.is_stuck = False
        if self.line in (Line.NONE, Line.DECLINE):
            self.line = None
        if self.is_miss:
            del self.remarks[-1:], self.reasons[-1:]
        if self.uncertainty and self.uncertainty.kind is not UncertaintyKind.AMBIGUOUS:
            self.uncertainty.kind, self.uncertainty.candidate_keys = (
                UncertaintyKind.LIST,
                frozenset(self.listed_keys),
            )

    def guess_listed_fact(self, key: str) -> None:
        """Gives the fact `key` instead of the listed facts, and instead of an earlier guess."""
        memory = self.memory
        prompt = self.uncertainty.prompt if self.uncertainty else self.get_last_prompt()
        candidates = [memory.facts_by_key[listed_key] for listed_key in self.listed_keys]
        self.listed_keys = []
        self.answers = {other: answer for other, answer in self.answers.items() if not answer.is_guess}
        self.add_answers([memory.get_answer(memory.facts_by_key[key])._replace(is_guess=True)])
        self.set_uncertainty(UncertaintyKind.GUESS, prompt, candidates, key)

    def discard_uncertain_answer(self) -> None:
        """Removes everything but the corrections."""
        self.answers, self.remarks, self.reasons, self.listed_keys = {}, [], [], []
        self.line, self.uncertainty, self.is_stuck = None, None, False

    def amend_summary(self, fact: FactDescription, reason: str) -> None:
        """States `fact` with neither a yes nor a no, since the summary may or may not be wrong about it."""
        value = self.memory.values[fact.key]
        if fact.key in self.memory.pending_corrections:
            value = self.memory.apply_correction(fact)
        self.corrections[fact.key] = self.phrasing.format_addition(fact, value, is_first=not self.corrections)
        self.reasons.append(reason)

    def replace_unknown_line(self, sentence: str, reason: str) -> None:
        """Says `sentence`, a last attempt, instead of what `report_unanswered` added."""
        self.remarks[-1], self.reasons[-1] = sentence, reason
        self.is_stuck = False

    def build_utterance(self) -> Utterance | None:
        """Returns the utterance, or None if there is nothing to say, and marks its facts as given."""
        memory = self.memory
        sentences = list(self.corrections.values())
        reasons = list(self.reasons)
        if self.line and not sentences:
            sentences.append(self.phrasing.get_line(self.line))
            reasons.insert(0, self.line_reason)
        answers = [answer for key, answer in self.answers.items() if key not in self.corrections]
        # The agent has rejected these answers before, and may take one of the other facts instead.
        is_doubtful = memory.rejection_count > 0 and bool(self.uncertainty or self.listed_keys)
        for answer in answers:
            # A bare value suits any parser. A label tells several apart, and varies a repeated answer.
            needs_label = (
                len(answers) > 1
                or bool(self.corrections or self.listed_keys)
                or answer.fact.key in memory.given_keys
            )
            is_whole = answer.value == memory.values[answer.fact.key]
            sentences.append(self.phrasing.format_answer(answer, is_labelled=is_whole and needs_label))
            if not (answer.is_guess or is_doubtful):
                memory.guessed_keys.discard(answer.fact.key)
            elif answer.fact.key not in memory.given_keys:
                memory.guessed_keys.add(answer.fact.key)
            memory.given_keys.add(answer.fact.key)
        sentences += self.remarks
        for key in self.listed_keys:
            answer = memory.get_answer(memory.facts_by_key[key])
            sentences.append(self.phrasing.format_answer(answer, is_labelled=True))
        memory.listed_keys.update(self.listed_keys)
        if keys := [answer.fact.key for answer in answers] + self.listed_keys:
            reasons.append(format_message("caller.reason.facts", "gives {keys}", keys=", ".join(keys)))
        if not sentences:
            return None
        if self.corrections or self.line is Line.CONFIRM:
            memory.last_corrected_keys = list(self.corrections)
        if answers or self.corrections:
            memory.last_answers = answers or [
                memory.get_answer(memory.facts_by_key[key]) for key in self.corrections
            ]
        is_unclear = self.uncertainty is not None and self.uncertainty.kind in (
            UncertaintyKind.LIST,
            UncertaintyKind.MISS,
        )
        is_non_answer = (self.problem is not None or is_unclear) and not (answers or self.corrections)
        reason = reasons[0] if len(reasons) == 1 else join_messages(reasons, "list")
        return Utterance(
            self.phrasing.join_sentences(sentences),
            reason,
            is_farewell=self.is_farewell,
            is_non_answer=is_non_answer,
        )
