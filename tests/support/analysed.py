"""The analyses, with the results for stored recordings shared between tests.

Results are frozen, so no test can change one for another. A test that patches the library or sets
limits must import from `costwire.analysis` instead.
"""

from dataclasses import is_dataclass
from functools import wraps
from pathlib import Path

import costwire as cw
from costwire import analysis
from costwire._share.redact import StandInRedactor
from costwire._share.stand_ins import LARGE
from costwire.readers._record import Entry
from support.reference import DATA, EXAMPLE, SHARED

_STORED = {DATA, EXAMPLE.parent, SHARED}


def _shared(analyse):
    results = {}

    @wraps(analyse)
    def analyse_once(source, **options):
        if not isinstance(source, Path) or _STORED.isdisjoint(source.parents):
            return analyse(source, **options)
        key = source, repr(sorted(options.items()))
        if key not in results:
            results[key] = analyse(source, **options)
        return results[key]

    return analyse_once


costs = _shared(analysis.costs)
memory = _shared(analysis.memory)
ops = _shared(analysis.ops)
summary = _shared(analysis.summary)
why = _shared(analysis.why)


def redacted(message):
    """The bytes of the copy that `--redact` makes."""
    return StandInRedactor()(Entry(type(message), cw.encode(message))).encoded()


def numbers(value):
    """A result without its text, and with its rows in an order that does not depend on names."""
    if is_dataclass(value):
        return {
            key: numbers(own)
            for key, own in vars(value).items()
            if key != "notes" and not isinstance(own, (str, type(None)))
            if key != "step" or own < LARGE  # a larger number could be a secret
        }
    if isinstance(value, tuple):
        return sorted((numbers(item) for item in value if not isinstance(item, str)), key=repr)
    return round(value, 6) if isinstance(value, float) else value
