"""The parser of an LLM judge's response, on corrupted input."""

from hypothesis import given

from tests.strategies import SHORT_TEXT, corrupt_json
from voicetestops.checks.judges.base import JudgeRequest
from voicetestops.checks.judges.prompt import JudgePrompt

PROMPT = JudgePrompt.from_request(JudgeRequest(None, "It is polite.", "Hello", "Hi"))


@given(corrupt_json({"reason": "Fine.", "verdict": "fail", "seal": PROMPT.nonce}) | SHORT_TEXT)
def test_corrupted_fail_verdict_never_parses_as_a_pass(content):
    response = PROMPT.parse_response(content)
    assert response is None or response.verdict == "fail"
