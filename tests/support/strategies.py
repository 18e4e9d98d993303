"""Hypothesis strategies and settings that only our own tests need."""

from hypothesis import settings
from hypothesis import strategies as st

import costwire as cw
from support.demo import is_message

QUICK_EXAMPLES = 25


def examples(count, **others):
    """Settings for `count` examples under the quick profile, and more under a larger one."""
    return settings(max_examples=count * settings().max_examples // QUICK_EXAMPLES, **others)


@st.composite
def paths(draw, cls):
    """A dotted field path from `cls`."""
    names = []
    while is_message(cls) and len(names) < 4 and (not names or draw(st.integers(0, 3))):
        field = draw(st.sampled_from(cw.fields(cls)))
        names.append(field.name)
        cls = field.kind
    return ".".join(names)


@st.composite
def mutated_text(draw, texts):
    text = draw(texts)
    pieces = st.sampled_from([*"{}[]<>:,;-.\"'\\#\n0e", "null", "name", "\ud800"]) | st.text(
        max_size=2
    )
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(pieces) + text[start + draw(st.integers(0, 3)) :]
    return text
