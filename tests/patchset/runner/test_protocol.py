"""The JSON between the tool and `modelcheck`."""

import dataclasses
import json
import typing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelcheck.wire import messages
from modelcheck.wire.protocol import PROTOCOL, ProtocolError, dumps, loads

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


SAMPLES = {type(None): None, bool: True, int: 1, float: 0.5, str: "a", list: [], dict: {}}


def whole(kind):
    """A value as JSON has it, with something in every list, table and optional field."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        return {name: whole(hint) for name, hint in typing.get_type_hints(kind).items()}
    if type(None) in inner:
        return whole(inner[0])
    if origin:
        return [whole(inner[0])] if origin in (list, tuple) else {"key": whole(inner[1])}
    return None if kind is typing.Any else SAMPLES[kind]


def damaged(kind):
    """`whole(kind)` with each wrong type at each place, and without each field that it needs, and the complaint."""
    if kind is typing.Any:
        return
    is_optional = type(None) in typing.get_args(kind)
    kind = typing.get_args(kind)[0] if is_optional else kind
    origin, inner, sound = typing.get_origin(kind), typing.get_args(kind), whole(kind)
    for sample in SAMPLES.values():
        if not (
            type(sample) is type(sound) or (is_optional and sample is None) or (kind, type(sample)) == (float, int)
        ):
            yield sample, " should be a "
    if dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        for field in dataclasses.fields(kind):
            yield from ((sound | {field.name: bad}, f".{field.name}{why}") for bad, why in damaged(hints[field.name]))
            if field.default is field.default_factory is dataclasses.MISSING:
                yield {name: each for name, each in sound.items() if name != field.name}, f" has no `{field.name}`"
    elif origin in (list, tuple):
        yield from (([bad], f"[0]{why}") for bad, why in damaged(inner[0]))
    elif origin:
        yield from (({"key": bad}, f"['key']{why}") for bad, why in damaged(inner[1]))


@pytest.mark.parametrize("kind", KINDS)
def test_a_message_reads_back_and_damage_is_a_protocol_error(kind):
    @settings(max_examples=15)
    @given(values(kind))
    def reads_back(message):
        assert loads(kind, dumps(message)) == message

    reads_back()
    for bad, complaint in damaged(kind):
        with pytest.raises(ProtocolError) as caught:
            loads(kind, json.dumps({"protocol": PROTOCOL, **bad} if isinstance(bad, dict) else bad))
        assert str(caught.value).startswith(kind.__name__ + complaint)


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
