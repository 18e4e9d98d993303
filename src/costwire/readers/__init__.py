"""Files and streams in, messages out."""

from ._delimited import read_delimited, write_delimited
from ._events import write_events
from ._load import iter_load, load
from ._record import Loaded, Record
from ._tfrecord import read_tfrecords, write_tfrecords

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
