"""An agent whose session has a bug. As a script, it runs the command with --agent crashing available."""

from voicetestops.agents.base import Agent, AgentSession
from voicetestops.agents.registry import register_agent
from voicetestops.cli.main import main
from voicetestops.core.conversation import ConversationTurn, Reply
from voicetestops.core.results import AgentIdentity

CRASH_TEXT = "Crash"


class CrashingAgent(Agent):
    """Echoes the caller's text, but raises ZeroDivisionError for CRASH_TEXT."""

    identity = AgentIdentity(kind="crashing", target="this process")

    def open_session(self, test_case):
        return _CrashingSession()


class _CrashingSession(AgentSession):
    async def run_turn(self, action):
        if action.text == CRASH_TEXT:
            raise ZeroDivisionError("a bug in the session")
        return ConversationTurn(Reply(spoken=action.text), latency_ms=1)


if __name__ == "__main__":
    register_agent("crashing")(lambda options: CrashingAgent())
    main()
