"""The model of a suite file. Its docstrings and descriptions appear in the JSON Schema and reference."""

import re
from typing import Annotated

from pydantic import ConfigDict, Discriminator, Field, JsonValue, Tag

from voicetestops.checks.base import NOT_BOOLEAN, Milliseconds, SuiteModel
from voicetestops.checks.registry import CHECKS, AnyCheck
from voicetestops.checks.text_fields import Phrases
from voicetestops.core.conversation import AnswerAs, NonBlankText, Source
from voicetestops.suite.caller import CallerProfile
from voicetestops.suite.merchant import Merchant

LanguageTag = Annotated[str, Field(pattern=r"^[A-Za-z]{2,3}([-_]\w+)*$", examples=["en"])]
PhoneNumber = Annotated[str, Field(pattern=r"^\+?[\d ().-]{1,30}$", examples=["+12025550143"])]
DelayMs = Annotated[int, Field(ge=0, le=600_000), NOT_BOOLEAN]

MAX_SCENARIO_COUNT = 100_000

#: Matches a pause marker. Group 1 is the duration, and group 2 is "s" unless the unit is ms.
PAUSE_PATTERN = re.compile(r"\[\s*pause\s*:?\s*(\d{1,6}(?:\.\d+)?)\s*(?:ms|(s))\s*\]", re.IGNORECASE)


class Limits(SuiteModel):
    """The caller's timeouts on a call. A turn's override its scenario's, which override the suite's."""

    answer_timeout_ms: Milliseconds | None = Field(
        None,
        alias="answerTimeoutMs",
        description="Timeout for the call to be answered. Defaults to `--sip-call-timeout-ms`.",
    )
    greeting_wait_ms: Milliseconds | None = Field(
        None,
        alias="greetingWaitMs",
        description="Timeout for the greeting to start. Defaults to 10000, or to 30000 if it has checks.",
    )
    reply_timeout_ms: Milliseconds | None = Field(
        None,
        alias="replyTimeoutMs",
        description="Timeout for a reply to start and end. Defaults to `--sip-call-timeout-ms`.",
    )
    end_of_reply_ms: Milliseconds | None = Field(
        None,
        alias="endOfReplyMs",
        description="The duration of silence that ends a reply. By default it depends on the last words: 500 "
        "after a question, 2200 after a statement, and 1200 without ASR.",
    )
    continuation_timeout_ms: Milliseconds | None = Field(
        None,
        alias="patienceMs",
        description="Timeout for the reply to continue after a filler or during non-speech audio, and for a "
        "`waitFor` phrase. Defaults to 45000.",
    )


class LineQuality(SuiteModel):
    """Impairments that are applied to the caller's audio."""

    noise_snr_db: Annotated[float, Field(ge=0, le=60), NOT_BOOLEAN] | None = Field(
        None, alias="noiseSnrDb", description="Adds constant noise at this signal-to-noise ratio, in dB."
    )
    packet_loss_percent: Annotated[float, Field(ge=0, le=50), NOT_BOOLEAN] = Field(
        0, alias="packetLossPercent", description="The percentage of 20 ms packets to replace with silence."
    )
    echo_db: Annotated[float, Field(ge=-60, le=60), NOT_BOOLEAN] | None = Field(
        None,
        alias="echoDb",
        description="Returns the agent's audio to it, as a speakerphone does, attenuated by this many dB. "
        "The sign is ignored.",
    )
    echo_delay_ms: Annotated[int, Field(ge=20, le=2000), NOT_BOOLEAN] = Field(
        200, alias="echoDelayMs", description="The delay of that echo."
    )
    seed: Annotated[int, Field(ge=0), NOT_BOOLEAN] = Field(
        0, description="The random seed. The same seed produces the same noise and packet loss."
    )


class Greeting(SuiteModel):
    """The agent's speech before the first turn."""

    wait_for: Phrases | None = Field(
        None, alias="waitFor", description="The caller waits until the agent says one of these phrases."
    )
    expect: list[AnyCheck] = Field(default_factory=list, description="The checks on the greeting.")


class Turn(SuiteModel):
    """One action by the caller, and the checks on the agent's reply."""

    # Semantic validation enforces this rule when a suite is loaded.
    model_config = ConfigDict(
        json_schema_extra={
            "anyOf": [{"required": [key]} for key in ("user", "audio", "dtmf", "silenceMs", "dropConnection")]
        }
    )

    user: NonBlankText | None = Field(
        None, description="The caller's text. A marker such as `[pause 900ms]` inserts silence."
    )
    audio: NonBlankText | None = Field(
        None, description="An audio file to play on a call, relative to the suite's directory."
    )
    dtmf: Annotated[str, Field(pattern=r"^[0-9*#A-D]{1,64}$", examples=["1#"])] | None = Field(
        None, description="DTMF digits to send instead of speech."
    )
    silence_ms: Milliseconds | None = Field(
        None,
        alias="silenceMs",
        description="The caller stays silent for this long. The agent's reprompt is the reply.",
    )
    drop_connection: bool = Field(
        False,
        alias="dropConnection",
        description="Drops the connection to a teaport brain. Its speech after reconnection is the reply.",
    )
    interrupt_after_ms: DelayMs | None = Field(
        None,
        alias="interruptAfterMs",
        description="The caller barges in this long after the agent's previous reply starts.",
    )
    backchannel_after_ms: DelayMs | None = Field(
        None,
        alias="backchannelAfterMs",
        description="The caller says the `backchannel` this long after this turn's reply starts.",
    )
    backchannel: NonBlankText | None = Field(
        None, description='The text of the backchannel. Defaults to "Uh-huh." or "嗯。".'
    )
    hang_up_after_ms: DelayMs | None = Field(
        None,
        alias="hangUpAfterMs",
        description="The caller hangs up this long after this turn's reply starts.",
    )
    wait_for: Phrases | None = Field(
        None, alias="waitFor", description="The caller waits until the agent says one of these phrases."
    )
    limits: Limits | None = Field(None, description="Overrides the scenario's timeouts for this turn.")
    expect: list[AnyCheck] = Field(default_factory=list, description="The checks on the reply.")

    @property
    def action_keys(self) -> list[str]:
        """The suite keys of the caller actions that are set. A valid turn has exactly one."""
        actions = {
            "user": self.user or self.audio,
            "dtmf": self.dtmf,
            "silenceMs": self.silence_ms,
            "dropConnection": self.drop_connection,
        }
        return [key for key, value in actions.items() if value]


def _get_greeting_variant(value: object) -> str:
    return "boolean" if isinstance(value, bool | str) else "object"


# The discriminator prevents an error inside the object from also being reported as "not a boolean".
_GreetingOrBoolean = Annotated[
    Annotated[Greeting, Tag("object")] | Annotated[bool, Tag("boolean")],
    Discriminator(_get_greeting_variant),
]


class Scenario(SuiteModel):
    """One conversation with the agent."""

    # The loader enforces this rule when a suite is loaded.
    model_config = ConfigDict(json_schema_extra={"not": {"required": ["merchant", "merchantRef"]}})

    id: str = Field(
        pattern=r"^[a-z0-9][a-z0-9_-]*$",
        examples=["asks_the_price"],
        description="Identifies the scenario in baselines. Must be unique in its suite.",
    )
    # Expansion removes this key, like `vars` and `defaults`. They are declared for the schema and for hints.
    each: NonBlankText | list[JsonValue] | None = Field(
        None,
        description="A CSV file, relative to the suite's directory, or a list. Each row gives a scenario, "
        f"whose templates read the row's values. A suite may have {MAX_SCENARIO_COUNT:,} rows.",
    )
    title: NonBlankText | None = Field(
        None, description="The scenario's name in reports. Defaults to the id."
    )
    description: str | None = Field(None, description="Free text for readers of the suite.")
    business_risk: NonBlankText | None = Field(
        None, alias="businessRisk", description="The business impact of a failure, shown in reports."
    )
    tags: list[NonBlankText] = Field(
        default_factory=list, description="Labels by which `--tag` selects scenarios."
    )
    source: Source = Field("phone", description="The channel that the customer used. Sent to text agents.")
    language: LanguageTag | None = Field(None, description="Overrides the suite's language.")
    merchant: Merchant | None = Field(None, description="The business's details. Sent to text agents.")
    merchant_ref: NonBlankText | None = Field(
        None,
        alias="merchantRef",
        description="A file that contains the `merchant`, relative to the suite's directory.",
    )
    greeting: _GreetingOrBoolean = Field(
        True,
        description="On a call, the checks on the greeting, or `false` to speak without waiting for one.",
    )
    line: LineQuality | None = Field(None, description="Noise, packet loss and echo in the caller's audio.")
    limits: Limits | None = Field(None, description="Overrides the suite's timeouts for this scenario.")
    second_call: bool = Field(
        False,
        alias="secondCall",
        description="Once the call is answered, places a second call for `call_rejected` to check.",
    )
    answer_as: AnswerAs | None = Field(
        None, alias="answerAs", description="How a call from an outbound agent is taken. `person` by default."
    )
    turns: list[Turn] = Field(default_factory=list, description="The turns of the conversation, in order.")
    caller: CallerProfile | None = Field(None, description="A simulated caller, which follows the `turns`.")
    caller_id: PhoneNumber | None = Field(None, alias="callerId", description="Overrides `--caller-id`.")
    metadata: dict[NonBlankText, JsonValue] = Field(
        default_factory=dict, description="Values that are sent to the agent, beside the `sessionId`."
    )
    tool_results: dict[NonBlankText, JsonValue] = Field(
        default_factory=dict,
        alias="toolResults",
        description="By tool name, the result for a call that `--agent openai` or `elevenlabs` passes on.",
    )
    voice: NonBlankText | None = Field(None, description="The caller's voice on a call.")
    expect: list[AnyCheck] = Field(default_factory=list, description="The checks on the whole conversation.")

    @property
    def greeting_checks(self) -> list[AnyCheck]:
        """The checks on the greeting. Empty if `greeting` is a boolean."""
        return self.greeting.expect if isinstance(self.greeting, Greeting) else []


class Suite(SuiteModel):
    """A named list of scenarios."""

    json_schema: str | None = Field(
        None, alias="$schema", description="The location of the JSON Schema, for editors. A run ignores it."
    )
    name: NonBlankText = Field(description="Identifies the suite in baselines. Must be unique in a run.")
    description: str | None = Field(None, description="Free text for readers of the suite.")
    language: LanguageTag | None = Field(
        None, description="The scenarios' language. Defaults to `--language`, or is detected from their text."
    )
    limits: Limits | None = Field(None, description="The default timeouts for every scenario.")
    variables: dict[str, JsonValue] | None = Field(
        None,
        alias="vars",
        description="Values for `{{ name }}` templates. `{ env: NAME }` reads a secret from the environment.",
    )
    defaults: dict[str, JsonValue] | None = Field(
        None, description="Scenario keys that are merged into every scenario."
    )
    scenarios: list[Scenario] = Field(min_length=1, description="The scenarios to run.")


#: The models whose validators embed the union of checks. Inner models are first, since outer ones reuse them.
_MODELS_WITH_CHECKS = (Greeting, Turn, Scenario, Suite)
#: The check classes that were registered when those models were last brought up to date.
_known_check_classes = list(CHECKS.values())


def get_suite_model() -> type[Suite]:
    """Returns `Suite`, after rebuilding its validator and schema if the check registry has changed."""
    check_classes = list(CHECKS.values())
    if check_classes != _known_check_classes:
        for model in _MODELS_WITH_CHECKS:
            # A model that is not built yet reads the registry on first use.
            if model.__pydantic_complete__:
                model.model_rebuild(force=True)
        _known_check_classes[:] = check_classes
    # `Suite` then reuses its schema, which the first `Scenario.model_dump` would otherwise build again.
    Scenario.model_rebuild()
    return Suite
