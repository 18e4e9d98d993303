"""Reading messages from files, directories and streams, and writing streams of them."""

from ._formats.events import write_events
from ._formats.frames import read_delimited, read_tfrecords, write_delimited, write_tfrecords
from ._reader import iter_load, load
from ._record import Loaded, Record

__all__ = [
    "Loaded",
    "Record",
    "iter_load",
    "load",
    "read_delimited",
    "read_tfrecords",
    "write_delimited",
    "write_events",
    "write_tfrecords",
]
