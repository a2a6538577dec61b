"""A user's check."""

from typing import Literal

from pydantic import Field

from voicetestops.checks.base import PASSED, Check, Failed
from voicetestops.checks.registry import register_check


@register_check
class MaxWords(Check):
    """The reply has at most `maxCount` words."""

    type: Literal["max_words"]
    max_count: int = Field(alias="maxCount")

    codes = ("reply_too_long",)

    async def evaluate(self, context):
        word_count = len(context.reply.spoken.split())
        if word_count <= self.max_count:
            return PASSED
        return Failed(
            "reply_too_long", "the reply is too long", f"{self.max_count} words", f"{word_count} words"
        )
