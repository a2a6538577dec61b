"""The instants of a call that make no sound. A recording keeps them in its WAV comment, for `analyze`."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

type _Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class RecordingMarks(BaseModel):
    """Times are seconds from the start of the file."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    #: An editor may keep the comment of a file that it has trimmed, and the times are then wrong.
    frame_count: int = Field(0, alias="frameCount")
    answer_time: _Seconds = Field(0, alias="answerTime")
    #: The start and the planned duration of each turn in which the caller stayed silent.
    silent_turns: tuple[tuple[_Seconds, _Seconds], ...] = Field((), alias="silentTurns")

    @classmethod
    def from_comment(cls, comment: str, frame_count: int) -> Self:
        """Returns the defaults unless `comment` has the marks of a file of `frame_count` frames."""
        try:
            marks = cls.model_validate_json(comment)
        except ValidationError:
            return cls()
        return marks if marks.frame_count == frame_count else cls()
