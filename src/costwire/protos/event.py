"""The records of a TensorBoard event file."""

from __future__ import annotations

from .. import BYTES, DOUBLE, INT64, STRING, Enum, Message, field, message
from .summary import Summary


@message("tensorflow.LogMessage")
class LogMessage(Message):
    """A line of log text. TensorFlow has deprecated it."""

    class Level(Enum):
        """How severe a log message is."""

        UNKNOWN = 0
        DEBUGGING = 10
        INFO = 20
        WARN = 30
        ERROR = 40
        FATAL = 50

    level: Level = field(1, Level)
    message: str = field(2, STRING)


@message("tensorflow.SessionLog")
class SessionLog(Message):
    """A change in a training session's state."""

    class SessionStatus(Enum):
        """What happened to the session."""

        STATUS_UNSPECIFIED = 0
        START = 1
        STOP = 2
        CHECKPOINT = 3

    status: SessionStatus = field(1, SessionStatus)
    checkpoint_path: str = field(2, STRING)
    msg: str = field(3, STRING)


@message("tensorflow.SourceMetadata")
class SourceMetadata(Message):
    """The library that wrote an event file."""

    writer: str = field(1, STRING)


@message("tensorflow.TaggedRunMetadata")
class TaggedRunMetadata(Message):
    """A trace under a name of the user's choice."""

    tag: str = field(1, STRING)
    run_metadata: bytes = field(2, BYTES)  # an encoded RunMetadata


@message("tensorflow.Event")
class Event(Message):
    """One record of an event file."""

    wall_time: float = field(1, DOUBLE)  # seconds since the Unix epoch
    step: int = field(2, INT64)
    source_metadata: SourceMetadata | None = field(10, SourceMetadata)
    file_version: str | None = field(3, STRING, oneof="what")
    graph_def: bytes | None = field(4, BYTES, oneof="what")  # an encoded GraphDef
    summary: Summary | None = field(5, Summary, oneof="what")
    log_message: LogMessage | None = field(6, LogMessage, oneof="what", deprecated=True)
    session_log: SessionLog | None = field(7, SessionLog, oneof="what")
    tagged_run_metadata: TaggedRunMetadata | None = field(8, TaggedRunMetadata, oneof="what")
    meta_graph_def: bytes | None = field(9, BYTES, oneof="what")
