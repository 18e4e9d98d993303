"""The keys of fields in JSON."""

from functools import cache


@cache
def json_name(field_name: str) -> str:
    """Drop each underscore, and capitalize the letter after it."""
    first, *rest = field_name.split("_")
    return first + "".join(part[:1].upper() + part[1:] for part in rest)
