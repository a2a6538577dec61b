"""Detects the loops in which Whisper's decoder repeats text that was spoken once."""

import re
from collections.abc import Sequence
from itertools import pairwise

from voicetestops.speech.asr.whisper_messages import DecodedSegment

#: A run of words that occurs twice, or a last word or phrase that is doubled and not a single character.
_REPETITION_PATTERN = re.compile(r"\b(?=(?:\w+ ){3})(\w[\w ]{8,}?\w) (?:.* )?\1\b|\b(\w.+) \2$")
#: A segment that ends this close to the end of the clip leaves no time to say it again.
_MAX_REMAINING_S = 1.2


def has_repetition(text: str) -> bool:
    """Returns whether `text` repeats itself as a loop of the decoder does. A speaker may do that too."""
    words = re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text.casefold())
    return _REPETITION_PATTERN.search(" ".join(words)) is not None


def remove_looped_segments(segments: Sequence[DecodedSegment], duration_s: float) -> Sequence[DecodedSegment]:
    """Returns the segments before a repetition that has no audio of its own, and so is certainly a loop."""
    for index, (previous, segment) in enumerate(pairwise(segments), start=1):
        has_no_audio = not previous.end_s < segment.end_s <= duration_s
        is_repetition = previous.content.startswith(segment.content)
        if is_repetition and has_no_audio and previous.end_s >= duration_s - _MAX_REMAINING_S:
            return segments[:index]
    return segments
