"""Checks that search the text of a reply for phrases or patterns.

The modules of `text.matching` depend on the voice extra, so they are imported only for a transcribed reply.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from pydantic import Field

from voicetestops.checks.base import (
    PASSED,
    AsrPolicy,
    Check,
    CheckContext,
    CheckResult,
    Failed,
    Inconclusive,
    Scope,
    describe_match,
    describe_value,
    format_value,
)
from voicetestops.checks.text_fields import Pattern, Phrases
from voicetestops.core.errors import SetupError
from voicetestops.core.messages import format_message
from voicetestops.text.normalization import normalize_characters, normalize_text
from voicetestops.text.written_phrases import find_written_phrases, has_written_phrase

_MAX_LISTED_MATCHES = 10


class MustContainAny(Check):
    """The reply contains at least one of the `phrases`."""

    type: Literal["must_contain_any"]
    phrases: Phrases = Field(description="The alternative phrases. Case is ignored.")

    codes = ("expected_phrase_missing",)
    scope = Scope.ANY_REPLY
    asr_policy = AsrPolicy.ANY_HYPOTHESIS

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails unless one of `phrases` is in the reply."""
        if context.turn.is_transcribed:
            is_found = bool(_find_phrases_in_hypotheses(self, self.phrases, context))
        else:
            is_found = has_written_phrase(self.phrases, context.reply.spoken)
        if is_found:
            return PASSED
        return Failed(
            "expected_phrase_missing",
            format_message(
                "phrase.none_found",
                "none of the expected phrases was said: {phrases}",
                phrases=" / ".join(self.phrases),
            ),
            expected=format_message(
                "phrase.expected_any", "any of {phrases}", phrases=_quote_phrases(self.phrases)
            ),
            actual=describe_value(context.reply.spoken),
        )


class MustContainAll(Check):
    """The reply contains all of the `phrases`, in any order. On a scenario, each may be in any reply."""

    type: Literal["must_contain_all"]
    phrases: Phrases = Field(description="The required phrases. Case is ignored.")

    codes = ("required_phrase_missing",)
    scope = Scope.ANY_REPLY
    asr_policy = AsrPolicy.ANY_HYPOTHESIS

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails with the `phrases` that the reply lacks."""
        matches = _find_phrases(self, self.phrases, context)
        missing_phrases = [phrase for phrase in self.phrases if phrase not in matches]
        if not missing_phrases:
            return PASSED
        return self._create_failure(missing_phrases, describe_value(context.reply.spoken))

    def split_requirements(self) -> Sequence[Check]:
        """Returns a check for each phrase."""
        return [self.model_copy(update={"phrases": [phrase]}) for phrase in self.phrases]

    def merge_failures(self, failures: Sequence[Failed], context: CheckContext) -> Failed:
        """Fails with the phrases that no reply contains."""
        missing_phrases = [phrase for failed in failures for phrase in failed.violations]
        return self._create_failure(missing_phrases, _describe_all_replies(context))

    def _create_failure(self, missing_phrases: list[str], actual: str) -> Failed:
        return Failed(
            "required_phrase_missing",
            format_message(
                "phrase.required_missing",
                "a required phrase was not said: {phrases}",
                phrases=" / ".join(missing_phrases),
            ),
            expected=format_message(
                "phrase.expected_all", "all of {phrases}", phrases=_quote_phrases(self.phrases)
            ),
            actual=actual,
            violations=tuple(missing_phrases),
        )


class MustNotContain(Check):
    """The reply contains none of the `phrases`."""

    type: Literal["must_not_contain"]
    phrases: Phrases = Field(description="The forbidden phrases. Case is ignored.")

    codes = ("forbidden_phrase_found",)
    scope = Scope.EVERY_REPLY
    asr_policy = AsrPolicy.PREFER_FALLBACK

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails with the `phrases` that the reply contains."""
        matches = _find_phrases(self, self.phrases, context)
        if not matches:
            return PASSED
        return Failed(
            "forbidden_phrase_found",
            format_message(
                "phrase.forbidden_found",
                "a forbidden phrase was said: {phrases}",
                phrases=" / ".join(matches),
            ),
            expected=format_message(
                "phrase.expected_none", "none of {phrases}", phrases=_quote_phrases(self.phrases)
            ),
            actual=describe_value(context.reply.spoken),
            quote=next(iter(matches.values())),
            violations=tuple(matches),
        )


class MustMatch(Check):
    """The regular expression `pattern` matches some part of the reply."""

    type: Literal["must_match"]
    pattern: Pattern

    codes = ("expected_pattern_missing",)
    scope = Scope.ANY_REPLY
    asr_policy = AsrPolicy.ANY_HYPOTHESIS

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails unless `pattern` matches part of the reply."""
        try:
            matched_text = await _search_reply(self, self.pattern, context)
        except SetupError as error:
            return Inconclusive(error.message)
        if matched_text is not None:
            return PASSED
        return Failed(
            "expected_pattern_missing",
            format_message(
                "pattern.not_found", "the expected pattern was not found: {pattern}", pattern=self.pattern
            ),
            expected=format_message(
                "pattern.expected_match", "a match for /{pattern}/", pattern=self.pattern
            ),
            actual=describe_value(context.reply.spoken),
        )


class MustNotMatch(Check):
    """The regular expression `pattern` matches no part of the reply."""

    type: Literal["must_not_match"]
    pattern: Pattern

    codes = ("forbidden_pattern_matched",)
    scope = Scope.EVERY_REPLY
    asr_policy = AsrPolicy.PREFER_FALLBACK

    async def evaluate(self, context: CheckContext) -> CheckResult:
        """Fails with the first match of `pattern`."""
        try:
            matched_text = await _search_reply(self, self.pattern, context)
        except SetupError as error:
            return Inconclusive(error.message)
        if matched_text is None:
            return PASSED
        return Failed(
            "forbidden_pattern_matched",
            format_message(
                "pattern.forbidden_match", "a forbidden pattern matched: {pattern}", pattern=self.pattern
            ),
            expected=format_message(
                "pattern.expected_no_match", "no match for /{pattern}/", pattern=self.pattern
            ),
            actual=describe_match(matched_text, context.reply.spoken),
            quote=matched_text,
            violations=await self._list_matched_literals(matched_text, context),
        )

    async def _list_matched_literals(self, first_match: str, context: CheckContext) -> tuple[str, ...]:
        """Returns the literal phrases of `pattern` that are part of some match.

        They identify the alternatives that matched, whereas a match may contain text that varies by run.
        """
        from voicetestops.text.matching.regex_literals import extract_literal_phrases

        literals = extract_literal_phrases(self.pattern, include_lookarounds=False)
        if len(literals) < 2:
            return ()
        matches = [first_match]
        remainder = normalize_characters(context.reply.spoken)
        with suppress(SetupError):
            while matches[-1] and len(matches) < _MAX_LISTED_MATCHES:
                remainder = remainder.partition(matches[-1])[2]
                matches.append(await context.dependencies.search(self.pattern, remainder) or "")
        matched_text = normalize_text(" | ".join(matches))
        matched_literals = [literal for literal in literals if literal in matched_text]
        # "guarantee" and "guaranteed" are one alternative of `guaranteed?`.
        return tuple(
            literal
            for literal in matched_literals
            if sum(other in literal for other in matched_literals) == 1
        )


def _describe_all_replies(context: CheckContext) -> str:
    return describe_value(" / ".join(turn.reply.spoken for turn in context.conversation.agent_turns))


def _quote_phrases(phrases: list[str]) -> str:
    return ", ".join(map(format_value, phrases))


def _find_phrases(check: Check, phrases: list[str], context: CheckContext) -> dict[str, str]:
    """Maps each phrase that occurs in the reply to the text that matched it."""
    if context.turn.is_transcribed:
        return _find_phrases_in_hypotheses(check, phrases, context)
    return find_written_phrases(phrases, context.reply.spoken)


def _find_phrases_in_hypotheses(check: Check, phrases: list[str], context: CheckContext) -> dict[str, str]:
    """Votes on each phrase across the ASR hypotheses, and notes each inexact or rejected match."""
    from voicetestops.text.matching.hypothesis_voting import describe_rejection, vote_on_phrase
    from voicetestops.text.matching.score_voting import vote_on_scores

    hypotheses = context.hypotheses
    eligible_hypotheses = check.select_hypotheses(hypotheses)
    matches = {}
    for phrase in phrases:
        match = vote_on_phrase(phrase, hypotheses, eligible_hypotheses)
        if not match and check.asr_policy is AsrPolicy.ANY_HYPOTHESIS:
            match = vote_on_scores(phrase, hypotheses, context.phrase_scores)
        if match:
            matches[phrase] = match.matched_text
            note = match.note
        else:
            note = describe_rejection(phrase, hypotheses)
        if note:
            context.notes.append(note)
    return matches


async def _search_reply(check: Check, pattern: str, context: CheckContext) -> str | None:
    """Returns the text that matches `pattern`, or None. Raises SetupError if the search cannot finish."""
    if context.turn.is_transcribed:
        return await _search_hypotheses(check, pattern, context)
    return await context.dependencies.search(pattern, context.reply.spoken)


async def _search_hypotheses(check: Check, pattern: str, context: CheckContext) -> str | None:
    """Searches the variants of each eligible ASR hypothesis, latest first, and then of each corrected one."""
    from voicetestops.text.matching.canonicalization import list_variants
    from voicetestops.text.matching.hypothesis_voting import correct_hypotheses, describe_rejection
    from voicetestops.text.matching.phrase_search import find_phrase
    from voicetestops.text.matching.regex_literals import extract_literal_phrases

    search_pattern = context.dependencies.search
    hypotheses = context.hypotheses
    eligible_hypotheses = check.select_hypotheses(hypotheses)
    literals = extract_literal_phrases(pattern, include_lookarounds=False)
    rejection_notes = {
        literal: note for literal in literals if (note := describe_rejection(literal, hypotheses))
    }
    candidates = [
        *((hypothesis, []) for hypothesis in reversed(eligible_hypotheses)),
        *correct_hypotheses(literals, hypotheses, eligible_hypotheses),
    ]
    for hypothesis, correction_notes in candidates:
        if any(find_phrase(literal, hypothesis, allow_tone_errors=False) for literal in rejection_notes):
            continue  # This hypothesis contains a literal that the vote rejected as an ASR error.
        variants = list_variants(pattern, hypothesis, rejection_notes)
        for variant in variants:
            matched_text = await search_pattern(pattern, variant.text)
            if matched_text is not None:
                context.notes.extend([*correction_notes, *variant.notes])
                return matched_text
        # If the unmodified hypothesis matches, only canonicalization satisfied an exemption in the pattern.
        if variants[0].notes and await search_pattern(pattern, hypothesis) is not None:
            context.notes.extend(variants[0].notes)
    context.notes.extend(rejection_notes.values())
    return None
