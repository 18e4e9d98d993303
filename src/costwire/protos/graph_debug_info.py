"""The source code behind graph nodes. This file is proto2: absent and zero differ."""

from __future__ import annotations

from collections.abc import Mapping

from .. import FIXED64, INT32, STRING, Message, field, mapping, message, repeated


@message("tensorflow.GraphDebugInfo")
class GraphDebugInfo(Message):
    """Stack traces for the nodes of a graph, with file names and frames stored once."""

    @message("tensorflow.GraphDebugInfo.FileLineCol")
    class FileLineCol(Message):
        """One stack frame."""

        file_index: int | None = field(1, INT32, optional=True)  # into GraphDebugInfo.files
        line: int | None = field(2, INT32, optional=True)
        col: int | None = field(3, INT32, optional=True)
        func: str | None = field(4, STRING, optional=True)
        code: str | None = field(5, STRING, optional=True)

    @message("tensorflow.GraphDebugInfo.StackTrace")
    class StackTrace(Message):
        """Stack frames, given in full or as keys of `frames_by_id`."""

        file_line_cols: tuple[GraphDebugInfo.FileLineCol, ...] = repeated(
            1, lambda: GraphDebugInfo.FileLineCol
        )
        frame_id: tuple[int, ...] = repeated(2, FIXED64)

    files: tuple[str, ...] = repeated(1, STRING)
    traces: Mapping[str, StackTrace] = mapping(2, STRING, StackTrace)
    frames_by_id: Mapping[int, FileLineCol] = mapping(4, FIXED64, FileLineCol)
    name_to_trace_id: Mapping[str, int] = mapping(5, STRING, FIXED64)
    traces_by_id: Mapping[int, StackTrace] = mapping(6, FIXED64, StackTrace)
