"""The parser of streamed responses."""

from hypothesis import given, settings
from hypothesis import strategies as st
from openai._streaming import SSEDecoder
from yarl import URL

from voicetestops.agents.http_client.exchange import Exchange
from voicetestops.agents.http_response import HttpResponse, iter_server_sent_events
from voicetestops.agents.spoken_text import Fragment, join_fragments

_LINES = st.sampled_from(
    ["data: a", "data:  é ", "data:b:c", "data: \u2028", "event: x", ": ping", "id: 1", ""]
)


def make_response(*chunks):
    """Returns a response whose chunk N arrived after N seconds."""
    exchange = Exchange(URL(), status=200, content=b"".join(chunks))
    exchange.arrivals = [(len(b"".join(chunks[: index + 1])), index) for index in range(len(chunks))]
    return HttpResponse(exchange, 0)


@settings(max_examples=100)
@given(st.lists(_LINES, max_size=12), st.sampled_from(["\n", "\r\n", "\r"]))
def test_events_are_those_that_the_openai_sdk_reads(lines, newline):
    content = newline.join([*lines, "", ""]).encode()
    expected = [(event.event, event.data) for event in SSEDecoder().iter_bytes(iter([content])) if event.data]
    assert [(event.name, event.data) for event in iter_server_sent_events(content)] == expected


def test_first_word_has_the_time_of_the_chunk_that_completes_its_event():
    response = make_response(b'\xef\xbb\xbfdata: " "\n\ndata: "Hel', b'lo"', b'\n\ndata: " you"', b"\n\n")
    spoken = join_fragments([Fragment(event.data, event) for event in response.parse_body().events])
    assert (spoken.text, response.get_arrival_ms(spoken.first_event)) == ("Hello you", 1000)


def test_lines_of_json_are_a_stream_and_indented_json_is_not():
    response = make_response(b'{"a": 1}\r\n\r\n', b'{"a": 2}')
    body = response.parse_body()
    assert [(event.data["a"], response.get_arrival_ms(event)) for event in body.events] == [(1, 0), (2, 1000)]
    assert not make_response(b'{\n"a":\n1}').parse_body().is_stream
