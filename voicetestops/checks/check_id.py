"""Computes the id by which baselines identify a check. Users store these ids, so they must never change.

An id is the check's type followed by one digest for each asserted field. A baseline from the npm tool
has only some of a check's fields, and separate digests allow it to be matched on those.
"""

import json
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Any

_PHRASE_SEPARATOR = " / "
_DIGEST_LENGTH = 10


def compute_check_id(check_type: str, fields: Mapping[str, Any]) -> str:
    """Returns the id of a check. `fields` omits defaults, so that a new optional field changes no id."""
    digests = [_compute_field_digest(name, fields[name]) for name in sorted(fields)]
    return ":".join([check_type, *digests])


@lru_cache(maxsize=4096)
def compute_check_id_from_json(check_type: str, fields_json: str) -> str:
    """Returns `compute_check_id` for a JSON object. It is cached because large suites repeat checks."""
    return compute_check_id(check_type, json.loads(fields_json))


def get_field_digests(check_id: str) -> set[str]:
    """Returns the field digests in `check_id`."""
    return set(check_id.split(":")[1:])


def _compute_field_digest(name: str, value: Any) -> str:
    if name == "phrases":
        # Order is ignored, and phrases are split as they are in the npm tool's failure messages.
        value = sorted(set(_PHRASE_SEPARATOR.join(value).split(_PHRASE_SEPARATOR)))
    elif not isinstance(value, str):  # Text has no numbers to canonicalize.
        value = _CANONICAL_DECODER.decode(json.dumps(value))
    canonical_json = _CANONICAL_ENCODER.encode([name, value])
    return sha256(canonical_json.encode()).hexdigest()[:_DIGEST_LENGTH]


def _parse_canonical_number(text: str) -> float:
    """Returns an int for an integral value, so that 2.0 and 2 have the same digest."""
    number = float(text)
    return int(number) if number.is_integer() else number


_CANONICAL_DECODER = json.JSONDecoder(parse_float=_parse_canonical_number)
_CANONICAL_ENCODER = json.JSONEncoder(sort_keys=True)
