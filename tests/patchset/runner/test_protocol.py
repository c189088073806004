"""The JSON between the tool and `modelcheck`."""

import dataclasses
import json
import typing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelcheck.wire import messages
from modelcheck.wire.protocol import ProtocolError, dumps, loads

KINDS = [each for each in vars(messages).values() if dataclasses.is_dataclass(each)]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def values(kind):
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        return st.builds(kind, **{name: values(hint) for name, hint in typing.get_type_hints(kind).items()})
    if type(None) in inner:
        return st.none() | values(inner[0])
    if origin in (list, tuple):
        return st.lists(values(inner[0]), max_size=2).map(origin)
    if origin:
        return st.dictionaries(st.text(max_size=3), values(inner[1]), max_size=2)
    return JSON if kind is typing.Any else st.floats(allow_nan=False) if kind is float else st.from_type(kind)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15)
@given(st.data())
def test_a_message_reads_back_and_damage_is_a_protocol_error(kind, data):
    message = data.draw(values(kind))
    assert loads(kind, dumps(message)) == message
    fields = json.loads(dumps(message))
    name = data.draw(st.sampled_from(sorted(fields)))
    for damaged in ({key: value for key, value in fields.items() if key != name}, fields | {name: data.draw(JSON)}):
        try:
            assert isinstance(loads(kind, json.dumps(damaged)), kind)
        except ProtocolError as error:
            assert name in str(error)  # noqa: PT017


ABOUT = '"protocol": 1, "device": "simulated", "torch": "none", "covers": "", "stand_ins": []'


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (f'{{{ABOUT}, "protocol": 2}}', "Measured is in protocol 2, and this side reads 1"),
        (f'{{{ABOUT}, "counts": {{"only": {{}}}}}}', "Measured.counts['only'] has no `sites`"),
        (f'{{{ABOUT}, "counts": []}}', "Measured.counts should be a dict"),
        ("{", "Measured is not JSON"),
    ],
)
def test_a_harness_that_says_something_else_gets_a_message(locked, sent, message):
    (locked.harness / "jobs/measure.py").unlink()  # It is a link to the real one.
    (locked.harness / "jobs/measure.py").write_text(f"import sys; open(sys.argv[1], 'w').write({sent!r})")
    error = locked.run("syncs", code=2).err.rpartition("error: ")[2]
    assert (message in error, "Install the tool again" in error) == (True, True)
