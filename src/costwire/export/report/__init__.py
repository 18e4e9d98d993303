"""The HTML report: one file with its style, script and data inside. `assets/` draws the page."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import pkgutil
from string import Template
from typing import Any

from ..._notes import printable, shareable

# They share one scope, and each may use those before it.
SCRIPTS = (
    "dom",
    "format",
    "selection",
    "scrolling",
    "table",
    "chart",
    "why",
    "steps",
    "summary",
    "timeline_view",
    "timeline_input",
    "timeline",
    "path",
    "ops",
    "icicle",
    "scopes",
    "calls",
    "roofline",
    "collectives",
    "memory",
    "plans",
    "comparison",
    "details",
    "main",
)

_WITH_NOTES = ("notes", "warnings", "obstacles", "reasons")  # the keys of lists of notes


def page(title: str, data: Any) -> bytes:
    style = _asset("report.css")
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in SCRIPTS)
    # The page can run its own script and nothing else, and can fetch nothing.
    policy = (
        f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}"
    )
    data = _with_shareable_notes(data)
    # With no "<" in it, no name can end the element or open a comment.
    inert = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    parts = {"policy": policy, "style": style, "script": script, "data": inert}
    return (
        Template(_asset("page.html"))
        .substitute(parts, title=html.escape(printable(title)))
        .encode()
    )


def _with_shareable_notes(data: Any) -> Any:
    if isinstance(data, dict):
        return {
            key: shareable(value) if key in _WITH_NOTES else _with_shareable_notes(value)
            for key, value in data.items()
        }
    has_sections = isinstance(data, list) and data and isinstance(data[0], dict)
    return list(map(_with_shareable_notes, data)) if has_sections else data


def _asset(name: str) -> str:
    content = pkgutil.get_data(__name__, f"assets/{name}")  # also from a zip
    assert content is not None
    return content.decode().replace("\r\n", "\n")  # as a browser does before it checks the hash


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
