"""Text format to messages.

One regular expression takes a field's name, its colon and the token after them, which for
most fields is the whole value. Every pattern ends in an alternative that always matches, so
none backtracks and time is linear.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from .._decode import NOT_UTF8, finish
from .._errors import OUT_OF_MEMORY, ParseError
from .._kinds import STRING
from .._limits import current_limits, too_deep
from .._message import M
from .._plan import Plan, plan_for
from ._common import (
    ParseLimitError,
    ParseStep,
    UnknownEnumName,
    as_text,
    located,
    no_such_field,
    set_twice,
    steps_of,
)
from ._literals import expected, reader, unescape

_SPACE = r"[ \t\n\v\f\r]*"
# Comments run up to a line that starts otherwise. A repeated group would take memory for each.
_SKIP = rf"{_SPACE}(?:#.*?(?:\n[ \t\v\f\r]*(?=[^#\s])|\Z))?"
# Any other string yields its opening quote as a token, and is read by `_Parser.string`.
_PLAIN_STRING = rf""""[^"\\\n\0\ud800-\udfff]*"(?!{_SPACE}["'#])"""
_WORD = r"-?[\w.]+(?:(?<=[eE])[+-][\w.]*)?"
_ANY_TOKEN = rf"({_PLAIN_STRING}|{_WORD}|.|\Z)"
_FLAGS = re.ASCII | re.DOTALL
_match_token = re.compile(_SKIP + _ANY_TOKEN, _FLAGS).match
_match_field = re.compile(
    rf"{_SKIP}(?:([A-Za-z_]\w*){_SKIP}(:?){_SKIP})?{_ANY_TOKEN}", _FLAGS
).match
# A bounded run, because the matcher keeps a record of every repetition.
_STRING_RUNS = {quote: re.compile(rf"(?:[^{quote}\\\n\0]+|\\[^\n\0]){{0,4096}}") for quote in "\"'"}
_CLOSERS = {"{": "}", "<": ">"}
_NO_FIELDS = Plan(None, (), None)


def loads(cls: type[M], text: str | bytes, *, ignore_unknown: bool = False) -> M:
    """Parse `text` as a `cls`, or raise `ParseError`.

    `ignore_unknown` skips the fields and enum names that are not declared.
    """
    return parse(cls, as_text(text), set() if ignore_unknown else None)


def parse(cls: type[M], text: str, skipped: set[str] | None = None) -> M:
    """If `skipped` is a set, unknown names are no error and are added to it."""
    return _Parser(text, 0, skipped).root(cls, "")


def parse_block(cls: type[M], text: str, pos: int, skipped: set[str] | None) -> tuple[M, int]:
    """Parse from after a `{` through its `}`, and return the position after that too."""
    parser = _Parser(text, pos, skipped)
    return parser.root(cls, "}"), parser.pos


def first_field_name(text: str) -> str | None:
    found: Any = _match_field(text)
    name, colon, token = found.groups()
    return name if colon or token in ("{", "<", "[") else None


@cache
def _steps(plan: Plan) -> dict[str, ParseStep]:
    return {step.field.proto_name: step for step in steps_of(plan, reader)}


class _Parser:
    def __init__(self, text: str, pos: int, skipped: set[str] | None) -> None:
        self.text = text
        self.pos = pos
        self.skipped = skipped
        self.values_skipped = 0
        self.start = pos  # of the token that an error is about

    def root(self, cls: type[M], closer: str) -> M:
        plan = plan_for(cls)
        try:
            message: M = finish(plan, self.fields(plan, closer, current_limits().max_depth))
        except ParseError as error:
            raise located(error, self.text, self.start) from None
        return message

    def token(self) -> str:
        found: Any = _match_token(self.text, self.pos)
        self.start, self.pos = found.span(1)
        return found[1]  # type: ignore[no-any-return]

    def fields(self, plan: Plan, closer: str, room: int) -> list[Any]:
        """Read fields up to `closer`, and return their values in slot order."""
        steps, values, text = _steps(plan), plan.defaults.copy(), self.text
        seen, may_separate = 0, False
        while True:
            found: Any = _match_field(text, self.pos)
            name, colon, token = found.groups()
            self.start, self.pos = found.span(3)
            if name is None:
                if token == closer:
                    return values
                if not may_separate or token not in (",", ";"):
                    raise _not_a_field(token, closer)
                may_separate = False
                continue
            may_separate = True
            if name not in steps:
                if self.skipped is None:
                    self.start = found.start(1)
                    raise no_such_field(plan, name)
                if plan is not _NO_FIELDS:
                    self.skipped.add(name)
                for item in self.items(token):
                    self.skip(item, room)
                continue

            step = steps[name]
            slot, bit, field, _, inner, _ = step
            if not colon and inner is None:
                raise _inside_field(expected("':'", token), step, values[slot])
            if field.repeated or field.key:
                if not seen & bit:
                    values[slot] = {} if field.key else []
                self.add(step, values[slot], token, room)
            elif seen & bit:
                self.start = found.start(1)
                raise ParseError(set_twice(plan, values, field))._inside(name)
            elif (value := self.known_value(step, token, room, name)) is None:
                continue
            else:
                values[slot] = value
            seen |= bit

    def add(self, step: ParseStep, container: Any, token: str, room: int) -> None:
        """Add one value, or a list of them, to a repeated field or a map."""
        try:
            for item in self.items(token) if token == "[" else (token,):
                if step.field.key:
                    self.add_entry(step, container, item, room)
                elif (value := self.known_value(step, item, room)) is not None:
                    container.append(value)
        except ParseError as error:
            raise _inside_field(error, step, container) from None

    def add_entry(self, step: ParseStep, entries: Any, token: str, room: int) -> None:
        skipped_before = self.values_skipped
        key, value, _ = self.block(step.plan, token, room, step.levels)
        if self.values_skipped == skipped_before or not step.field._scalar:
            entries[key] = step.field.kind() if value is None else value

    def known_value(self, step: ParseStep, token: str, room: int, name: str = "") -> Any:
        """Return None for an enum name that is skipped. An error's path gets `name`, if given."""
        try:
            if step.read and token != "-":
                return step.read(token)
            return self.value(step, token, room)
        except ParseError as error:
            if self.skips(error, token):
                return None
            raise error._inside(name) if name else error from None
        except OUT_OF_MEMORY:
            pass  # the end of this block frees what the inner levels made
        raise MemoryError

    def skips(self, error: ParseError, token: str) -> bool:
        if self.skipped is None or type(error) is not UnknownEnumName:
            return False
        self.skipped.add(token)
        self.values_skipped += 1
        return True

    def items(self, token: str) -> Iterator[str]:
        """Yield the first token of each value in a list, or of a lone value."""
        if token != "[":
            yield token
            return
        token = self.token()
        if token == "]":
            return
        while True:
            yield token
            token = self.token()
            if token == "]":
                return
            if token != ",":
                raise expected("',' or ']'", token)
            token = self.token()

    def value(self, step: ParseStep, token: str, room: int) -> Any:
        if step.plan:
            return finish(step.plan, self.block(step.plan, token, room, 1))
        if step.read:
            return step.read(token + self.token() if token == "-" else token)
        if step.field.kind is not STRING:
            return self.string(token)
        if len(token) > 1 and token[0] == '"':
            return token[1:-1]
        return self.decoded_string(token)

    def decoded_string(self, token: str) -> str:
        start = self.start
        try:
            return self.string(token).decode()
        except UnicodeDecodeError:
            self.start = start
            raise ParseError(NOT_UTF8) from None

    def block(self, plan: Plan, token: str, room: int, levels: int) -> list[Any]:
        if token not in _CLOSERS:
            raise expected("'{'", token)
        if levels > room:
            raise ParseLimitError(too_deep())
        return self.fields(plan, _CLOSERS[token], room - 1)

    def string(self, token: str) -> bytes:
        """Read the quoted strings that start with `token`, and join them."""
        if token[:1] not in _STRING_RUNS:
            raise expected("a quoted string", token)
        text, parts = self.text, []
        while token[:1] in _STRING_RUNS:
            end = self.start + 1
            while (run := _STRING_RUNS[token[0]].match(text, end)) and run.end() > end:
                end = run.end()
            if text[end : end + 1] != token[0]:
                raise ParseError("string has no closing quote")
            parts.append(unescape(text[self.start + 1 : end]))
            self.pos = end + 1
            token = self.token()
        self.pos = self.start
        return b"".join(parts)

    def skip(self, token: str, room: int) -> None:
        if token in _CLOSERS:
            self.block(_NO_FIELDS, token, room, 1)
        elif token[:1] in _STRING_RUNS:
            self.string(token)
        elif not re.fullmatch(_WORD, token + self.token() if token == "-" else token, _FLAGS):
            raise expected("a value", token)


def _inside_field(error: ParseError, step: ParseStep, so_far: Any) -> ParseError:
    return error._inside(step.field.proto_name, len(so_far) if step.field.repeated else None)


def _not_a_field(token: str, closer: str) -> ParseError:
    if token == "[":
        return ParseError("extensions and Any are not supported")
    return expected(f"a field name or '{closer}'" if closer else "a field name", token)
