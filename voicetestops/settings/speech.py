"""Options of speech recognition and synthesis."""

from pathlib import Path
from typing import Annotated

from pydantic import (
    Field,
    PositiveInt,
)

from voicetestops.settings.base import Options, find_url_secrets
from voicetestops.settings.fields import (
    VARIABLE_ONLY,
    Engine,
    Token,
    require_pattern,
)

#: Not the fields' defaults, since a speech command takes their place unless the flag is set.
DEFAULT_ENGINES = {"asr": "whisper", "tts": "embedded"}


class ModelOptions(Options):
    """Locates speech models and cached speech."""

    voice_dir: Annotated[Path | None, VARIABLE_ONLY] = Field(
        None, alias="voice-dir", description="A directory of voice files, searched before any download."
    )
    cache_dir: Annotated[Path | None, VARIABLE_ONLY] = Field(
        None,
        alias="cache-dir",
        description="The directory for models and synthesized speech. The user's cache directory by default.",
    )


class SpeechEngineOptions(Options):
    """Applies to both speech recognition and speech synthesis."""

    asr_timeout_ms: Annotated[PositiveInt, VARIABLE_ONLY] = Field(
        120_000, alias="asr-timeout-ms", description="Timeout for a speech command or API request."
    )


class AsrOptions(SpeechEngineOptions):
    """Configures speech recognition."""

    asr: Engine | None = Field(
        None,
        alias="asr",
        description="Speech recognition engine: whisper, whisper-cli, none, or an OpenAI-compatible URL.",
    )
    asr_model: Annotated[str, VARIABLE_ONLY] = Field(
        "whisper-1", alias="asr-model", description="Model name sent to the --asr URL."
    )
    asr_api_key: Annotated[Token | None, VARIABLE_ONLY] = Field(
        None, alias="asr-api-key", description="API key for the --asr URL."
    )
    asr_command: Annotated[str | None, VARIABLE_ONLY] = Field(
        None,
        alias="asr-command",
        description="A shell command that prints the transcript of the WAV file {audio}. Used if "
        "--asr is not set.",
    )
    whisper_model: Annotated[str, VARIABLE_ONLY] = Field(
        "base",
        alias="whisper-model",
        description="Whisper model: tiny, base, small, medium, large-v3-turbo, or the path of a ggml file.",
    )
    whisper_language: Annotated[str | None, VARIABLE_ONLY] = Field(
        None,
        alias="whisper-language",
        description="The language to recognize, instead of the scenario's; or auto.",
    )

    @property
    def asr_engine(self) -> str:
        """A recognizer's name, "none" or a URL. --asr takes precedence over the command."""
        return self.asr or ("command" if self.asr_command else DEFAULT_ENGINES["asr"])

    def list_secrets(self) -> list[str]:
        """Adds the credentials in the --asr URL."""
        return super().list_secrets() + find_url_secrets(self.asr)


class TtsOptions(SpeechEngineOptions):
    """Configures the synthesis of the caller's speech."""

    tts: (
        Annotated[Engine, require_pattern(r"embedded|.*://.*", "embedded or http://127.0.0.1:8080/v1")] | None
    ) = Field(
        None,
        alias="tts",
        description="Speech synthesis engine for the caller: embedded, or an OpenAI-compatible URL.",
    )
    tts_model: Annotated[str, VARIABLE_ONLY] = Field(
        "tts-1", alias="tts-model", description="Model name sent to the --tts URL."
    )
    tts_speed: Annotated[float, VARIABLE_ONLY] = Field(
        1, ge=0.5, le=2, alias="tts-speed", description="Speed of the caller's Piper or Kokoro voice."
    )
    tts_voice: Annotated[str | None, VARIABLE_ONLY] = Field(
        None,
        alias="tts-voice",
        description="The caller's voice by name: the API's (alloy by default), or Piper's or Kokoro's.",
    )
    tts_api_key: Annotated[Token | None, VARIABLE_ONLY] = Field(
        None, alias="tts-api-key", description="API key for the --tts URL."
    )
    tts_command: Annotated[str | None, VARIABLE_ONLY] = Field(
        None,
        alias="tts-command",
        description="A shell command that synthesizes its stdin into the WAV file {audio}. Used if "
        "--tts is not set.",
    )

    @property
    def tts_engine(self) -> str:
        """A synthesizer's name or a URL. --tts takes precedence over the command."""
        return self.tts or ("command" if self.tts_command else DEFAULT_ENGINES["tts"])

    def list_secrets(self) -> list[str]:
        """Adds the credentials in the --tts URL."""
        return super().list_secrets() + find_url_secrets(self.tts)
