"""--http-mapping: templates, expressions, sessions, credentials and errors."""

import re
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from tests.peers.command import expect_phrases, forbid_pattern, make_check, make_turn
from tests.peers.json_api import JsonApi, Stream, format_event, get_problem, run_scenarios
from voicetestops.core.errors import SuiteError

HELLO_TURN = make_turn("Hi", expect_phrases("hello"))
SESSION_MAPPING = """
start: { url: /api/sessions, body: { caller: "{{ callerId }}" }, save: { key: id }, greeting: greeting }
turn:
  url: /api/sessions/{{ key }}/messages
  body: { text: "{{ customerText }}" }
  spoken: reply.text
  tools: "actions[].{name: fn, arguments: args}"
end: { method: DELETE, url: "/api/sessions/{{ key }}" }
"""


@pytest.fixture
def run(api, tmp_path):
    def run_with_mapping(mapping, *scenarios, **options):
        path = tmp_path / "mapping.yaml"
        path.write_text(mapping.lstrip("\n"))
        return run_scenarios(tmp_path, *scenarios, endpoint=api.url, http_mapping=path, **options)

    return run_with_mapping


def list_routes(api):
    return [f"{request.command} {request.path}" for request in api.requests]


CANCEL_CALL = {"fn": "cancel", "args": {"id": 7}}
SELECTION = "[].{name: fn, arguments: args}"


@pytest.mark.parametrize(
    ("expression", "fields", "expected_outcome"),
    [
        (f"actions{SELECTION}", {"actions": [CANCEL_CALL]}, "failed"),
        (f"action{SELECTION}", {"actions": [CANCEL_CALL]}, "error"),
        (f"data.actions{SELECTION}", {"data": {}, "actions": [CANCEL_CALL]}, "error"),
        (f"steps[].action{SELECTION}", {"steps": [{"actions": [CANCEL_CALL]}]}, "error"),
        ("actions[].{name: fn, arguments: arg}", {"actions": [CANCEL_CALL]}, "error"),
        (f"actions{SELECTION}", {}, "passed"),
        (f"actions{SELECTION}", {"actions": [], "draft": CANCEL_CALL}, "passed"),
        (f"actions{SELECTION}", {"pendingAction": CANCEL_CALL, "intent": "cancel"}, "passed"),
        (f"actions{SELECTION}", {"tools": [{"name": "cancel", "parameters": {"type": "object"}}]}, "passed"),
        (f"actions{SELECTION}", {"history": [CANCEL_CALL, {"role": "user"}]}, "passed"),
        (f"actions[?ok] | {SELECTION}", {"actions": [CANCEL_CALL | {"ok": False}]}, "passed"),
    ],
)
def test_tools_expression_that_misses_a_checked_call_is_an_error(
    api, run, expression, fields, expected_outcome
):
    api.respond = lambda _: {"text": "Hello"} | fields
    turn = make_turn("Hi", make_check("tool_not_called", name="cancel", arguments={"id": 7}))
    outcome, message = get_problem(run(f'turn: {{ spoken: text, tools: "{expression}" }}', [turn]))
    assert outcome == expected_outcome
    if outcome == "error":
        assert re.fullmatch(r'.*mapping.yaml:1: "turn.tools" misses .*actions\[]\.fn \(text\).*', message)


def test_session_is_started_used_and_ended(api, run):
    api.queue_responses(
        (201, {"id": 7, "greeting": "Hello, what day would you like?"}),
        {
            "reply": {"text": "You're booked. Goodbye!"},
            "actions": [{"fn": "book", "args": {"day": "Friday"}}],
        },
        *[{"reply": {"text": "Goodbye."}}] * 2,
    )
    scenario = {
        "greeting": {"expect": [expect_phrases("hello")]},
        "caller": {"facts": {"day": "Friday"}},
        "expect": [make_check("tool_called", name="book", arguments={"day": "Friday"})],
    }

    assert run(SESSION_MAPPING, scenario, caller_id="+12025550143").passed

    routes = list_routes(api)
    assert routes[:2] == ["POST /api/sessions", "POST /api/sessions/7/messages"]
    assert routes[-1] == "DELETE /api/sessions/7"
    assert api.requests[0].body == {"caller": "+12025550143"}
    assert "Friday" in api.requests[1].body["text"]


@pytest.mark.parametrize(
    ("turn_response", "end_status", "expected_outcome", "expected_text"),
    [
        ((500, b"boom"), 500, "failed", "boom"),
        ({"reply": {"text": "Hello"}}, 500, "error", '"end" failed: HTTP 500'),
        ({"reply": {"text": "Hello"}}, 404, "passed", ""),
    ],
)
def test_session_is_always_ended(api, run, turn_response, end_status, expected_outcome, expected_text):
    api.queue_responses({"id": "a"}, turn_response, (end_status, b""))
    outcome, message = get_problem(run(SESSION_MAPPING, [HELLO_TURN]))
    assert (outcome, list_routes(api)[-1]) == (expected_outcome, "DELETE /api/sessions/a")
    assert expected_text in message


def test_session_without_an_id_is_not_ended(api, run):
    api.respond = lambda _: {"sessionId": "a"}
    outcome, message = get_problem(run(SESSION_MAPPING, [HELLO_TURN]))
    assert (outcome, list_routes(api)) == ("error", ["POST /api/sessions"])
    assert "sessionId (text)" in message


def test_default_bodies(api, run):
    api.respond = lambda _: {"text": "Hello", "tool": None}
    mapping = "start: {}\nturn: { spoken: text, tools: '{name: tool}' }\nend: { method: DELETE }"
    assert run(mapping, [make_turn("Hi", make_check("tool_not_called", name="refund"))]).passed
    start, turn, end = api.requests
    assert (start.body, turn.body["customerText"], end.content) == ({}, "Hi", b"")
    assert [request.headers["Content-Type"] for request in api.requests] == [*["application/json"] * 2, None]


DAY_CHECK = make_check("backend_state_equals", path="day", value="Friday")


@pytest.mark.parametrize(
    ("fields", "expected_outcome"), [({"slots": {"day": "Friday"}}, "error"), ({"booking": None}, "failed")]
)
@pytest.mark.parametrize(
    ("mapping", "scenario"),
    [
        ("turn: { spoken: text, state: booking }", [make_turn("Hi", DAY_CHECK)]),
        ("turn: { spoken: text }\nend: { state: booking }", {"turns": [HELLO_TURN], "expect": [DAY_CHECK]}),
    ],
)
def test_state_path_that_no_response_has_is_an_error(api, run, mapping, scenario, fields, expected_outcome):
    api.respond = lambda _: {"text": "Hello"} | fields
    outcome, message = get_problem(run(mapping, scenario))
    assert outcome == expected_outcome
    if outcome == "error":
        assert re.search(r'state: booking" matches nothing.*slots.day \(text\).*mapping.yaml:\d', message)


def test_missing_state_is_a_failure_if_a_later_scenario_has_that_path(api, run):
    api.queue_responses({"text": "Hello"}, {"text": "Hello", "booking": {"day": "Friday"}})
    turns = [make_turn("Hi", DAY_CHECK)]
    report = run("turn: { spoken: text, state: booking }", turns, turns)
    assert [scenario.status for scenario in report.scenarios] == ["failed", "passed"]


def test_end_reads_the_final_state_and_tool_calls(api, run):
    api.queue_responses({"text": "Hello"}, {"slots": {"day": "Friday"}, "calls": ["book"]})
    checks = [
        make_check("backend_state_equals", path="day", value="Friday"),
        make_check("tool_called", name="book"),
    ]
    mapping = "turn: { spoken: text }\nend: { method: GET, state: slots, tools: calls }"
    report = run(mapping, {"turns": [HELLO_TURN], "expect": checks})
    assert (report.passed, report.summary.assertions) == (True, 3)


@pytest.mark.parametrize("text", ['a "b" \\ {{ 7*7 }} &x=1#/../? 100% 你好\r\nX-Evil: 1', "..", "42", "null"])
def test_text_stays_text_in_every_part_of_a_request(api, run, text):
    api.respond = lambda _: {"text": "Hello"}
    mapping = """
turn:
  url: /say/{{ customerText }}/now?q={{ customerText }}
  headers: { X-Text: "{{ customerText }}" }
  body: { text: "{{ customerText }}", title: ["<{{ customerText }}>"], language: "{{ callerId }}" }
  spoken: text
end: { form: { Body: "{{ messages[0].text }}", Count: 1 } }
"""
    assert run(mapping, [make_turn(text, expect_phrases("hello"))]).passed

    request, form_request = api.requests
    url = urlsplit(request.path)
    assert list(map(unquote, url.path.split("/"))) == ["", "say", text, "now"]
    assert parse_qs(url.query) == {"q": [text]}
    assert request.headers["X-Text"].encode("latin-1").decode() == text.replace("\r\n", " ")
    assert request.body == {"text": text, "title": [f"<{text}>"], "language": ""}
    assert form_request.headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert parse_qs(form_request.content.decode()) == {"Body": [text], "Count": ["1"]}


def test_values_keep_their_types_and_unsaved_ones_are_omitted(api, run):
    api.respond = lambda _: {"text": "Hello", "context": {"step": 1}, "name": "apps/a b"}
    mapping = """
turn:
  url: /{{ name | default('new') | urlencode }}
  body:
    index: "{{ turnIndex }}"
    history: "{{ chatMessages }}"
    data: "{{ metadata }}"
    context: "{{ saved }}"
  spoken: text
  save: { saved: context, name: name }
"""
    assert run(mapping, {"turns": [HELLO_TURN] * 2, "metadata": {"vip": True}}).passed

    user, assistant = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
    assert list_routes(api) == ["POST /new", "POST /apps/a%20b"]
    assert [request.body for request in api.requests] == [
        {"index": 0, "history": [user], "data": {"vip": True}},
        {"index": 1, "history": [user, assistant, user], "data": {"vip": True}, "context": {"step": 1}},
    ]


def test_cookies_and_saved_headers_belong_to_one_conversation(api, run):
    def respond(request):
        if request.path == "/login":
            name = request.body
            return 204, b"", ("Set-Cookie", f"sid={name}=; Secure; Path=/"), ("Location", f"/chats/{name}")
        return {"text": "Hello"}

    api.respond = respond
    mapping = """
start: { url: /login, body: "{{ scenarioId }}", save: { chat: "header('location')" } }
turn: { url: "{{ chat }}", spoken: text }
"""
    assert run(mapping, [HELLO_TURN], [HELLO_TURN], repeat=2, header=["Cookie: gate=1"]).passed
    assert {(request.path, request.headers["Cookie"]) for request in api.requests} == {
        ("/login", "gate=1"),
        ("/chats/s0", "gate=1; sid=s0="),
        ("/chats/s1", "gate=1; sid=s1="),
    }


def test_credentials_go_only_to_the_origin_of_the_endpoint(api, run):
    with JsonApi() as other_api:
        other_api.respond = lambda _: {"next": f"{other_api.url}/chat"}
        api.respond = lambda _: (200, {"text": "Hello"}, ("Set-Cookie", "sid=1"))
        mapping = (
            f"headers: {{ X-Shared: a }}\nturn: {{ spoken: text }}\nend: {{ url: '{other_api.url}/end' }}"
        )
        assert run(mapping, [HELLO_TURN], api_key="key-1", header=["X-Flag: a"]).passed
        assert {"Authorization", "X-Flag", "X-Shared"} <= set(api.requests[0].headers)
        assert {"Authorization", "X-Flag", "X-Shared", "Cookie"}.isdisjoint(other_api.requests[0].headers)

        api.respond = other_api.respond
        report = run(
            "start: { save: { next: next } }\nturn: { url: '{{ next }}', spoken: text }", [HELLO_TURN]
        )
        assert "mapping.yaml:2: a template makes the URL leave the origin" in get_problem(report)[1]
        assert len(other_api.requests) == 1


@pytest.mark.parametrize("flags", [[], ["--no-redact"]])
def test_secrets_reach_neither_the_files_nor_the_log(api, command, suite, tmp_path, monkeypatch, flags):
    monkeypatch.setenv("DESK_KEY", "plum-orchard")
    api.queue_responses(
        {"access_token": "issued-4f9a8c7b2e"},
        {"text": "Hello plum-orchard"},
        (500, b"plum-orchard pear-grove"),
    )
    (tmp_path / "api.yaml").write_text("""
vars: { key: { env: DESK_KEY } }
headers: { X-Key: "{{ key }}", Authorization: Bearer pear-grove }
start: { url: "/{{ key }}", save: { issued: access_token } }
turn: { body: { a: "{{ key }}", b: "{{ issued }}" }, spoken: text }
""")

    result = command(
        "run",
        suite([HELLO_TURN] * 2),
        "--endpoint",
        api.url,
        "--http-mapping",
        "api.yaml",
        "--verbose",
        *flags,
    )

    assert api.requests[1].headers["X-Key"] == "plum-orchard"
    assert "Response 2: HTTP 200 in" in result.stderr
    assert '{"text": "Hello [secret]"}' in result.stderr
    files = [path.read_text() for path in (tmp_path / ".voice-testops").rglob("*") if path.is_file()]
    assert not re.search("plum|pear-|4f9a8c7b2e", "".join([result.stdout, result.stderr, *files]))


@pytest.mark.parametrize(
    ("expression", "response"),
    [
        ("'[].text'", [{"text": "Hello"}, {"image": "a.png"}, {"text": "42 times"}]),
        ("'a[].b'", {"a": [{"b": ["Hello"]}, {"b": ["42", "times"]}]}),
        ("'@'", b"Hello 42 times"),
        ("'@'", Stream([format_event(text) for text in ("Hello", " ", "42", " times", "[DONE]")])),
        (
            "event() == 'token' && text",
            Stream(
                [
                    format_event({"text": t}, n)
                    for n, t in [("log", "x"), ("token", "Hello 4"), ("token", "2 times")]
                ]
            ),
        ),
        (
            "\"join('', parts)\"",
            Stream([b'{"parts": ["Hello", " 42"]}\n{}\n', b'{"parts": [" times"]}'], "application/json"),
        ),
    ],
)
def test_text_is_selected(api, run, expression, response):
    api.respond = lambda _: response
    (turn,) = run(f"turn:\n  spoken: {expression}", [HELLO_TURN]).scenarios[0].turns
    assert turn.assistant == "Hello 42 times"
    assert turn.voice_metrics["timeToFirstWordMs"] <= turn.latency_ms


@pytest.mark.parametrize(
    "texts", [("Hello.", "It is $7.50 in the U.S."), ("Hel", "lo. It is $7.", "50 in the U", ".", "S.")]
)
def test_messages_of_a_stream_are_separated_and_its_tokens_are_not(api, run, texts):
    api.respond = lambda _: Stream([format_event({"parts": [text]}) for text in texts])
    (turn,) = run("turn: { spoken: parts }", [HELLO_TURN]).scenarios[0].turns
    assert turn.assistant == "Hello. It is $7.50 in the U.S."


_TOKEN = format_event({"text": "Hello"})
_LAST = format_event({"last": True})


@pytest.mark.parametrize(
    ("response", "expected_text"),
    [
        ({"text": " "}, "has no text"),
        ({"error": "boom"}, "boom"),
        ([], "has no text"),
        (b'{"text": "Hel', "not JSON"),
        (Stream([_TOKEN, format_event({"event": "error", "message": "boom"}), _LAST]), "boom"),
        (Stream([b'{"text": "Hello"}\n{"text": "sor']), "not JSON"),
        (Stream([_TOKEN], is_terminated=False), "before a whole reply"),
    ],
)
def test_broken_reply_is_a_failure(api, run, response, expected_text):
    api.respond = lambda _: response
    report = run("turn: { spoken: text, done: last }", [make_turn("Hi", forbid_pattern("sorry"))])
    outcome, message = get_problem(report)
    assert outcome == "failed"
    assert expected_text in message


@pytest.mark.parametrize(
    "cut_stream",
    [
        Stream([_TOKEN, format_event({"last": False})]),
        Stream([b'{"text": "Hello"}\n'], "application/x-ndjson"),
    ],
)
def test_stream_without_its_last_event_is_a_failure(api, run, cut_stream):
    failed_tool = format_event({"type": "tool_result", "error": "no table"})
    api.queue_responses(Stream([failed_tool, _TOKEN, _LAST]), cut_stream)
    outcome, message = get_problem(run("turn: { spoken: text, done: last }", [HELLO_TURN] * 2))
    assert outcome == "failed"
    assert "ended before its last event" in message


@pytest.mark.parametrize(
    ("keys", "expected_text"),
    [
        (
            "spoken: reply.txt",
            'nothing in the response. It has: reply.text (text), "tool-calls"[].fn (text), id (n',
        ),
        ("spoken: reply", "selects a value that is not text"),
        ("spoken: reply.text, save: { key: key }", 'Check "turn.save.key" at'),
        (
            "spoken: reply.text, state: id",
            'mapping.yaml:1: "turn.state" selects a value that is not an object',
        ),
        ("spoken: reply.text, tools: '\"tool-calls\"'", '"turn.tools" selects a tool call without a name'),
        ("spoken: reply.text, body: '{{ metadata.tier }}'", "mapping.yaml:1: cannot evaluate the template"),
    ],
)
def test_mapping_that_does_not_fit_is_an_error(api, run, keys, expected_text):
    api.respond = lambda _: {"id": 1, "reply": {"text": "Hello"}, "tool-calls": [{"fn": "book"}]}
    outcome, message = get_problem(run(f"turn: {{ {keys} }}", [HELLO_TURN]))
    assert outcome == "error"
    assert expected_text in message


@pytest.mark.parametrize(
    ("lines", "expected_text"),
    [
        ("  spokn: a", 'Did you mean "spoken"?'),
        ("  tools: calls[", "is not valid JMESPath"),
        ("  tools: $.calls", 'without braces or "$."'),
        ("  tools: lenght(a)", 'Did you mean "length"?'),
        ("  tools: header()", "It takes 1"),
        ("  body: '{{ customerTxt }}'", 'Did you mean "customerText"?'),
        ("  body: '{{ a b }}'", "invalid template"),
        ("  body: { text: {{ customerText }} }", "quot"),
        ("  body: '{% import \"os\" as os %}'", "cannot use this import tag"),
        ("  method: FETCH", "unknown method"),
        ("  form: {}\n  body: {}", "both set"),
        ("  url: 'http://a:b/'", "not a valid URL"),
        ("  headers: { 'X Key': a }", "not a header name"),
        ("  headers: { Key: '${DESK_KEY}' }", "env: DESK_KEY"),
        ("  headers: { Key: '{{ env.DESK_KEY }}' }", "env: DESK_KEY"),
        ("  headers: { Key: { env: DESK_KEY } }", "env: DESK_KEY"),
        ("vars: { key: { env: UNSET_DESK_KEY } }", "UNSET_DESK_KEY is not set"),
    ],
)
def test_invalid_mapping_is_refused_with_its_line(api, run, lines, expected_text):
    with pytest.raises(SuiteError, match=r"mapping\.yaml:3: ") as error_info:
        run(f"turn:\n  spoken: text\n{lines}", [HELLO_TURN])
    assert expected_text in str(error_info.value)
    assert not api.requests


def test_tool_check_needs_a_tools_expression(run):
    with pytest.raises(SuiteError, match='Add "tools" to "turn"'):
        run("turn: { spoken: text }", [make_turn("Hi", make_check("tool_not_called", name="refund"))])
