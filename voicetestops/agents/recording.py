"""An agent that replays the replies of a stereo recording, with their measurements."""

from collections.abc import Callable, Iterable

from voicetestops.agents.base import PlannedConversation
from voicetestops.agents.transcript import ReplayAgent, TranscriptAgent
from voicetestops.core.asr import FallbackRequest, FallbackResult
from voicetestops.core.conversation import Capability, ConversationTurn
from voicetestops.recordings.files import is_recording
from voicetestops.recordings.loading import RECORDING_FORMAT, analyze_recording, create_analyzer
from voicetestops.settings.options import AgentOptions
from voicetestops.transcripts.reader import prefix_errors_with_path
from voicetestops.transcripts.recorded_calls import convert_conversation
from voicetestops.utils.files import find_input


class RecordingAgent(ReplayAgent):
    """Answers each scripted turn with the reply to the same caller utterance in the recording."""

    capabilities = frozenset({Capability.GREETING, Capability.CALL, Capability.DTMF, Capability.HANG_UP})

    def __init__(self, options: AgentOptions) -> None:
        super().__init__(options, "recording")
        assert options.transcript
        self.provides_text = options.asr_engine != "none"
        self._options = options
        self._path = find_input(options.transcript)

    def prepare(self, planned: Iterable[PlannedConversation], notify: Callable[[str], None]) -> None:
        """Analyzes the recording, in the language of the first scenario."""
        test_case, _ = next(iter(planned))
        self._analyzer = create_analyzer(self._options, test_case.language, notify)
        self._call = analyze_recording(self._analyzer, self._path)
        conversation = self._call.conversation
        self.asr_language = conversation.asr_language
        with prefix_errors_with_path(self._path):
            self.add_transcript(convert_conversation(conversation, RECORDING_FORMAT))

    async def transcribe_fallback(self, turn: ConversationTurn, request: FallbackRequest) -> FallbackResult:
        """Transcribes a reply again, so that a misrecognized word does not fail a check."""
        return await self._analyzer.transcribe_fallback(self._call, turn, request)

    async def close(self) -> None:
        """Stops the recognizers of the fallback passes."""
        await self._analyzer.aclose()


def create_replay_agent(options: AgentOptions) -> ReplayAgent:
    """Returns the agent for the kind of file that --transcript names."""
    is_audio = options.transcript and is_recording(find_input(options.transcript))
    return RecordingAgent(options) if is_audio else TranscriptAgent(options)
