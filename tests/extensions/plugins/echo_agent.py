"""A user's agent."""

from voicetestops.agents.base import Agent, AgentSession
from voicetestops.agents.registry import register_agent
from voicetestops.core.conversation import ConversationTurn, Reply
from voicetestops.core.results import AgentIdentity


@register_agent("echo")
class EchoAgent(Agent):
    """Repeats the caller's text."""

    identity = AgentIdentity(kind="echo", target="this process")

    def __init__(self, options):
        pass

    def open_session(self, test_case):
        return EchoSession()


class EchoSession(AgentSession):
    async def run_turn(self, action):
        return ConversationTurn(Reply(spoken=f"You said {action.text}"), latency_ms=7)
