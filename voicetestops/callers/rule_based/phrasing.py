"""The caller's wording. It is short and plain, so that a keyword bot can parse it and TTS can speak it."""

from collections.abc import Sequence
from enum import Enum

from voicetestops.callers.rule_based.selection import Answer
from voicetestops.text.lexicon import KeywordPattern
from voicetestops.text.normalization import normalize_text
from voicetestops.text.questions.fact_description import FactDescription
from voicetestops.text.questions.vocabulary import AnswerType, is_chinese
from voicetestops.text.values.kinds import BOOLEANS

#: A key with one of these is a clause, and cannot be the subject of "is".
_CLAUSE_WORD = KeywordPattern(
    "what|which|when|where|who|why|how|whether|if|i|you|is|are|has|have|do|does|^from$|^to$",
    "吗|是否|几|哪|什么",
)
_POSSESSED_TYPES = frozenset(
    {AnswerType.NAME, AnswerType.PHONE, AnswerType.EMAIL, AnswerType.IDENTIFIER, AnswerType.AGE}
)
#: In English and Chinese, for a key that is a clause or in the other language.
_SUBJECTS_BY_TYPE: dict[AnswerType | None, tuple[str, str]] = {
    AnswerType.NAME: ("the name", "姓名"),
    AnswerType.DATE: ("the date", "日期"),
    AnswerType.TIME: ("the time", "时间"),
    AnswerType.PHONE: ("the phone number", "电话"),
}
_SYMBOL_NAMES = {"@": "at", ".": "dot", "-": "dash", "_": "underscore"}


class Line(Enum):
    """A fixed sentence, in English and Chinese."""

    HELLO = ("Hello.", "你好。")
    YES = ("Yes.", "是的。")
    NO = ("No.", "不是。")
    CONFIRM = ("Yes, that's right.", "对，是的。")
    REAFFIRM = ("Yes, correct. I confirm, please go ahead.", "是的，没错，我确认，可以。")
    NO_CHANGE = ("No, it's all fine.", "没有，就这样。")
    CONSENT = ("Yes, please.", "好的，可以。")
    DECLINE = ("No, thank you.", "不用了，谢谢。")
    NONE = ("No, none.", "没有。")
    PROBABLY_NOT = ("No, I don't think so.", "应该没有。")
    NO_PREFERENCE = ("Either is fine.", "都可以。")
    UNKNOWN = ("Sorry, I don't have that information.", "抱歉，这个我不清楚。")
    REPHRASE = ("Sorry, what do you mean?", "不好意思，您指的是什么？")
    REST_UNKNOWN = ("I don't have the rest.", "其他的我不清楚。")
    PRESENT = ("Yes, I'm here.", "我在。")
    SMALL_TALK = ("Fine, thanks.", "挺好的，谢谢。")
    WAIT = ("Sure, I'll wait.", "好的，我等着。")
    ACKNOWLEDGE = ("Okay.", "好的。")
    REPEAT = ("Sorry, could you say that again?", "不好意思，请再说一遍。")
    NOTHING_ELSE = ("No, that's all, thank you.", "没有了，谢谢。")
    THANKS = ("Thank you.", "谢谢。")
    GOODBYE = ("Goodbye.", "再见。")


#: Each accepts what the agent has stated.
AGREEING_LINES = frozenset({Line.CONFIRM, Line.CONSENT, Line.NO_CHANGE})


class Phrasing:
    """Builds sentences in one language."""

    def __init__(self, language: str) -> None:
        self._is_chinese = language == "zh"

    def get_line(self, line: Line) -> str:
        """Returns `line` in the language."""
        return line.value[self._is_chinese]

    def list_non_answers(self) -> list[str]:
        """Returns the normalized lines that state no value, without their final punctuation."""
        lines = (
            Line.UNKNOWN,
            Line.REPHRASE,
            Line.REPEAT,
            Line.NO_PREFERENCE,
            Line.ACKNOWLEDGE,
            Line.CONFIRM,
            Line.WAIT,
            Line.NONE,
            Line.DECLINE,
            Line.PROBABLY_NOT,
        )
        return [normalize_text(self.get_line(line)).rstrip(".?。") for line in lines]

    def join_lines(self, *lines: Line) -> str:
        """Returns `lines` as one utterance."""
        return self.join_sentences([self.get_line(line) for line in lines])

    def join_sentences(self, sentences: Sequence[str]) -> str:
        """Returns `sentences` as one utterance."""
        return ("" if self._is_chinese else " ").join(sentences)

    def format_answer(self, answer: Answer, *, is_labelled: bool) -> str:
        """Returns the bare value, or with `is_labelled` a sentence that also names the fact."""
        value = answer.value
        if value.lower() in ("true", "false") and not self._is_chinese:
            value = f"{'Yes' if BOOLEANS[value.lower()] else 'No'}, {value}"
        subject = self._get_subject(answer.fact) if is_labelled else None
        if subject is None:
            return self._end_sentence(value)
        if answer.fact.slot.answer_type is AnswerType.BOOLEAN:
            return self._end_sentence(f"{answer.fact.label}: {value}")
        return self._end_sentence(
            f"{subject}是{value}" if self._is_chinese else f"{subject.capitalize()} is {value}"
        )

    def format_correction(self, fact: FactDescription, value: str, *, is_denial: bool) -> str:
        """Returns the right `value` after a wrong read-back. Without `is_denial`, it only restates it."""
        subject = self._get_subject(fact)
        if self._is_chinese:
            return self._end_sentence(f"{'不对，' * is_denial}{subject or ''}是{value}")
        statement = f"{subject or 'it'} is {value}"
        return self._end_sentence(f"No, {statement}" if is_denial else statement[0].upper() + statement[1:])

    def format_change(self, fact: FactDescription, value: str, *, is_denial: bool) -> str:
        """Returns a change of mind. It omits the old value, which a keyword bot would pick up."""
        subject = self._get_subject(fact)
        if self._is_chinese:
            return self._end_sentence(f"{'不对，' if is_denial else '不好意思，'}{subject or ''}改成{value}")
        return self._end_sentence(
            f"{'No, actually' if is_denial else 'Actually'}, change {subject or 'that'} to {value}"
        )

    def format_addition(self, fact: FactDescription, value: str, *, is_first: bool) -> str:
        """Returns a fact that the agent may have missed. With `is_first`, it starts the utterance."""
        sentence = self.format_answer(Answer(fact, value), is_labelled=True)
        if not is_first:
            return sentence
        if self._is_chinese:
            return f"等一下，{sentence}"
        is_labelled = self._get_subject(fact) is not None
        return f"Actually, {sentence[0].lower() + sentence[1:] if is_labelled else sentence}"

    def format_amendment(self, fact: FactDescription, value: str) -> str:
        """Returns a request to set `fact` to `value`."""
        subject = self._get_subject(fact)
        return self._end_sentence(
            f"{subject or ''}改成{value}" if self._is_chinese else f"Change {subject or 'it'} to {value}"
        )

    def format_option(self, option: str) -> str:
        """Returns an option of the agent's question as the answer."""
        return self._end_sentence(option.capitalize())

    def format_insistence(self, value: str) -> str:
        """Returns a refusal of the alternatives to `value`."""
        return self._end_sentence(f"不行，我需要{value}" if self._is_chinese else f"No, I need {value}")

    def format_spelling(self, value: str) -> str:
        """Returns `value`, and then its letters."""
        if is_chinese(value):
            return self._end_sentence(value)
        words = [
            "-".join(
                _SYMBOL_NAMES.get(character, character.upper())
                for character in word
                if character.isalnum() or (character in _SYMBOL_NAMES and "@" in value)
            )
            for word in value.split()
        ]
        return self._end_sentence(f"{value}: {', '.join(words)}")

    def _get_subject(self, fact: FactDescription) -> str | None:
        label = fact.label.lower()
        if _CLAUSE_WORD.has_match(label) or is_chinese(label) != self._is_chinese:
            subjects = _SUBJECTS_BY_TYPE.get(fact.slot.answer_type)
            return subjects[self._is_chinese] if subjects and not fact.slot.direction else None
        if self._is_chinese or label.startswith(("my ", "the ", "our ")):
            return label
        is_possessed = fact.slot.answer_type in _POSSESSED_TYPES and not fact.has_inferred_type
        is_own = fact.slot.answer_type is not AnswerType.NAME or label in (
            "name",
            "full name",
            "first name",
            "last name",
        )
        return f"{'my' if is_possessed and is_own else 'the'} {label}"

    def _end_sentence(self, text: str) -> str:
        return text if text[-1] in ".!?。！？" else text + ("。" if self._is_chinese else ".")
