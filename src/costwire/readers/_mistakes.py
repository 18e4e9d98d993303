"""Naming the cause when a file is not what its owner thinks it is."""

from __future__ import annotations

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, getincrementaldecoder

from .._errors import Error

_SAVED_AS_TEXT = "binary data that was saved as text"
_SAVE_AGAIN = "save it again in binary mode, as with open(path, 'wb')"
_CHROME_TRACE = (
    "this is a Chrome trace, which has lost most of the data; give the RunMetadata or the "
    ".xplane.pb file that it was made from"
)
_ARCHIVES = {
    rb"PK\x03\x04": "a zip archive",
    rb"BZh[1-9]1AY": "compressed with bzip2",
    rb"\xfd7zXZ": "compressed with xz",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd",
    rb"\x78[\x01\x5e\x9c\xda]": "compressed with zlib",
    rb"\x1f\x8b\x08": "gzipped twice",
    rb"(?s:.{257})ustar": "a tar archive",
}
_TEXT_MISTAKES = {
    r"""\s*"?b['"]""": (
        f"this is {_SAVED_AS_TEXT}, in Python's b'...' form; {_SAVE_AGAIN} and without str()"
    ),
    r'(?s)\s*["{].*?"traceEvents\\?"': _CHROME_TRACE,
    r'(?s)\s*\[.*?"ph"\s*:': _CHROME_TRACE,
    r"\s*\[\s*\{": "this is a JSON array, not one message",
    r"[A-Za-z0-9+/]{60}[A-Za-z0-9+/=\s]*\Z": (
        f"this looks like {_SAVED_AS_TEXT}, in base64 or hex; decode it first"
    ),
    r'\s*\{.*?":\s*"[^"\n]*__LOG_MEMORY__': (
        "this log is wrapped in JSON; unwrap it, as with jq -r .log"
    ),
    r"version https://git-lfs": "this is a Git LFS pointer; fetch the file with `git lfs pull`",
    r"(?i)\s*<(?:!doctype|html)": "this is a web page, perhaps from a download that went wrong",
}


def check_binary(head: bytes) -> None:
    """Raise if there is a known reason why these bytes did not read as they should."""
    for pattern, what in _ARCHIVES.items():
        if re.match(pattern, head):
            raise Error(f"this is {what}; unpack it first")
    how = _how_mangled(head)
    if how:
        raise Error(f"this looks like {_SAVED_AS_TEXT} ({how}); {_SAVE_AGAIN}")


def check_text(text: str) -> None:
    """Raise if the start of a text, which is no message, shows what it is instead."""
    for pattern, reason in _TEXT_MISTAKES.items():
        if re.match(pattern, text):
            raise Error(reason)


def _how_mangled(head: bytes) -> str | None:
    if head.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)):
        return "it starts with a byte order mark, as PowerShell's > and some editors write"
    if head.count(b"\r\n") == head.count(b"\n") > 1:
        return "every line feed became CR LF"
    try:
        text = getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return None
    # Real varints are hardly ever valid UTF-8.
    if "\ufffd" in text:
        return "bytes became the replacement character"
    if re.search("[\x80-\xff]", text):
        return "its bytes were encoded as UTF-8"
    if len(text) > 1000 and text.count("\n") > 1 and re.search("[\x10\x12]", text):
        return "bytes that are not text were dropped"
    return None
