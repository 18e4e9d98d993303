"""Errors that say what is wrong with a file and what to do about it."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE

from .._errors import CutOffError, DecodeError, Error, LimitError


class AdvisedError(Error):
    """A problem with an input, and advice on how to get past it. Neither quotes the input."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem}; {advice}" if advice else problem)
        self.problem, self.advice = problem, advice


class WrongTypeError(AdvisedError):
    """The file is undamaged, but holds something other than what was asked for."""


class TooLargeError(AdvisedError, LimitError):
    """A file is past a limit before any of it is decoded, so salvaging cannot help."""

    def __str__(self) -> str:
        return self.reason


class DamageError(DecodeError):
    """Damage at `offset`. `problem` already says where that is, so `str` adds no position."""

    def __init__(
        self,
        problem: str,
        advice: str = "",
        *,
        offset: int = 0,
        path: str = "",
        file: str | None = None,
    ) -> None:
        reason = f"{problem}; {advice}" if advice else problem
        super().__init__(f"{file}: {reason}" if file else reason, offset, path)
        self.problem, self.advice, self.file = problem, advice, file

    def __str__(self) -> str:
        return self.reason


class CutOffFileError(DamageError, CutOffError):
    """The file ends too early."""


class FileLimitError(DamageError, LimitError):
    """A message in a file is past a limit."""


def damage_like(cause: Exception) -> type[DamageError]:
    """The kind of `DamageError` that callers can catch in the same way as `cause`."""
    if isinstance(cause, LimitError):
        return FileLimitError
    return CutOffFileError if isinstance(cause, CutOffError) else DamageError


def problem_and_advice(error: Error) -> tuple[str, str]:
    if isinstance(error, (AdvisedError, DamageError)):
        return error.problem, error.advice
    return str(error), ""


DUMP_AS_PROTO = (
    'costwire reads the *after_optimizations.hlo.pb that XLA_FLAGS="--xla_dump_to=DIR '
    '--xla_dump_hlo_as_proto" writes'
)
_SAVED_AS_TEXT = "binary data that was saved as text"
_SAVE_AGAIN = "save it again in binary mode, as with open(path, 'wb')"
_DUMPED = r"module_[0-9]{4,}\.[^/]+"
# Files that the profiler and XLA write beside the useful ones. Each row has a pattern for the end
# of the path, what such a file is, and what to read instead.
_OTHER_FILES = [
    (
        r".*\.(?:(?:overview_page|kernel_stats|input_pipeline|tensorflow_stats|op_stats\w*)\.pb"
        r"|memory_profile\.json|SSTABLE\w*)|NO_MODULE\.hlo_proto\.pb|cache_version\.txt",
        "this is a summary that the profiler makes from an .xplane.pb file",
        "read that file",
    ),
    (r"(?:.*\.)?profile-empty", "this only marks a folder that has a profile", "name the folder"),
    (
        rf"{_DUMPED}(?:\.(?:txt|html|dot|debug_options|mlir|ll|ptx|cubin|s|o|pbtxt|thunk_metadata\.pb)"
        r"|-memory-usage-report\.pb|/(?:compile_options\.pb|topology\.pb|module\.mlir))"
        r"|jax_ir[0-9]+_.*\.mlir",
        "this is one of the other files of an XLA dump",
        DUMP_AS_PROTO,
    ),
]
_ARCHIVES = {
    rb"PK\x03\x04": "a zip archive",
    rb"BZh[1-9]1AY": "compressed with bzip2",
    rb"\xfd7zXZ": "compressed twice, with xz inside",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd",
    rb"\x78[\x01\x5e\x9c\xda]": "compressed with zlib",
    rb"\x1f\x8b\x08": "gzipped twice",
    rb"(?s:.{257})ustar": "a tar archive",
}
_RIEGELI = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"  # how every file of that format starts
# A pprof profile starts with an optional time, and then a sample type of two string indexes.
_PPROF = re.compile(rb"(?s)(?:H[\x80-\xff]*[\0-\x7f])?\n\x04\x08.\x10.[\n\x12]")
# For each way that an unreadable text can start, the problem and the advice.
_OTHER_TEXTS = {
    r"""\s*"?b['"]""": (
        f"this is {_SAVED_AS_TEXT}, in Python's b'...' form",
        f"{_SAVE_AGAIN} and without str()",
    ),
    r"\s*\[\s*\{": ("this is a JSON array, not one message", ""),
    r"[A-Za-z0-9+/]{60}[A-Za-z0-9+/=\s]*\Z": (
        f"this looks like {_SAVED_AS_TEXT}, in base64 or hex",
        "decode it first",
    ),
    r'\s*\{.*?":\s*"[^"\n]*__LOG_MEMORY__': (
        "this log is wrapped in JSON",
        "unwrap it, as with jq -r .log",
    ),
    r"(?s).{0,512}?[\x10\x12\x18\x1a]": (  # the tags of fields 2 and 3
        f"this text has control characters, like {_SAVED_AS_TEXT}",
        _SAVE_AGAIN,
    ),
    r"\s*(?:HloModule |module @|BufferAssignment:|HloLiveRange |Memory Space: |Total bytes)": (
        "this is XLA's text about a program",
        DUMP_AS_PROTO,
    ),
    r"(?s).*?(?:BufferAssignment OOM|RESOURCE_EXHAUSTED: [^\n]{0,200}?[Oo]ut of memory)": (
        "this is XLA's report that a program ran out of memory",
        f"to see what fills it, compile it again: {DUMP_AS_PROTO}",
    ),
    r"version https://git-lfs": ("this is a Git LFS pointer", "fetch the file with `git lfs pull`"),
    r"(?i)\s*<(?:!doctype|html)": (
        "this is a web page, perhaps from a download that went wrong",
        "",
    ),
}


def diagnose_binary(head: bytes) -> None:
    """Raise if the start of some unreadable binary data shows why it is unreadable."""
    for pattern, what in _ARCHIVES.items():
        if re.match(pattern, head):
            raise AdvisedError(f"this is {what}", "unpack it first")
    if head.startswith(_RIEGELI):
        raise AdvisedError(
            "this is a Riegeli file, which the profiler writes with enable_continuous_profiling",
            "record without that option to get an .xplane.pb",
        )
    if _PPROF.match(head):
        raise AdvisedError(
            "this is a pprof profile, such as JAX's device memory profile",
            "`go tool pprof` reads it",
        )
    if head.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)):
        sign = "it starts with a byte order mark, as PowerShell's > and some editors write"
    elif head.count(b"\r\n") == head.count(b"\n") > 1:
        sign = "every line feed became CR LF"
    else:
        return
    raise AdvisedError(f"this looks like {_SAVED_AS_TEXT} ({sign})", _SAVE_AGAIN)


def diagnose_text(text: str) -> None:
    """Raise if the start of a text that is not a message shows what it is instead."""
    for pattern, (problem, advice) in _OTHER_TEXTS.items():
        if re.match(pattern, text):
            raise AdvisedError(problem, advice)


def refusal_by_name(path: str) -> WrongTypeError | None:
    """The error for a file whose name shows that costwire cannot use it."""
    folder, name = os.path.split(path.removesuffix(".gz").removesuffix(".xz"))
    for pattern, problem, advice in _OTHER_FILES:
        if any(re.fullmatch(pattern, end) for end in (name, f"{os.path.basename(folder)}/{name}")):
            return WrongTypeError(problem, advice)
    return None
