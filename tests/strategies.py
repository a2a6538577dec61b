"""Hypothesis strategies for fuzzing the parsers of untrusted JSON."""

import json
from copy import deepcopy

from hypothesis import strategies as st

SHORT_TEXT = st.text(max_size=6) | st.sampled_from(["", "passed", "\ud800", "1e999", "AAAA"])
_JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | SHORT_TEXT,
    lambda children: st.lists(children, max_size=2) | st.dictionaries(SHORT_TEXT, children, max_size=2),
    max_leaves=4,
)


@st.composite
def corrupt_json(draw, valid_document):
    """Returns `valid_document` as JSON text, with one value at any depth replaced or deleted."""
    document = deepcopy(valid_document)
    container = document
    key = draw(st.sampled_from(_list_keys(container)))
    # The integer ranges favor descending over stopping, and replacing over deleting.
    while _list_keys(container[key]) and draw(st.integers(0, 5)):
        container = container[key]
        key = draw(st.sampled_from(_list_keys(container)))
    if draw(st.integers(0, 4)):
        container[key] = draw(_JSON_VALUES)
    else:
        del container[key]
    return json.dumps(document)


def _list_keys(value):
    if isinstance(value, dict):
        return list(value)
    return list(range(len(value))) if isinstance(value, list) else []
