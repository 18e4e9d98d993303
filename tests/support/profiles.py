"""Small constructed `XSpace` profiles. Times are in microseconds."""

from costwire.protos import XEvent, XEventMetadata, XLine, XPlane, XSpace, XStat, XStatMetadata

US = 10**6


class Ref(str):
    """A stat's value that is stored as the name of another stat."""


def span(name, start, duration, /, **stats):
    return name, start, duration, stats


def frames(start, duration, *names):
    """Python frames, each called by the one before it."""
    return [span(f"${name}", start + n, duration - 2 * n) for n, name in enumerate(names)]


def plane(name, lines, timestamp_ns=0, metadata=None, **plane_stats):
    """`metadata` has the stats that all events of a name share."""
    event_ids, stat_ids = {}, {}

    def stat(key, value):
        key = stat_ids.setdefault(key.replace("level_0", "level 0"), len(stat_ids) + 1)
        if isinstance(value, Ref):
            return XStat(metadata_id=key, ref_value=stat_ids.setdefault(value, len(stat_ids) + 1))
        field = {str: "str_value", int: "int64_value", float: "double_value", bytes: "bytes_value"}
        return XStat(metadata_id=key, **{field[type(value)]: value})

    def stats_of(values):
        return [stat(*item) for item in values.items()]

    def event(name, start, duration, stats):
        return XEvent(
            metadata_id=event_ids.setdefault(name, len(event_ids) + 1),
            offset_ps=round(start * US),
            duration_ps=round(duration * US),
            stats=stats_of(stats),
        )

    built = [
        XLine(id=-7, name=line, timestamp_ns=timestamp_ns, events=[event(*e) for e in events])
        for line, events in lines.items()
    ]
    events = {
        key: XEventMetadata(id=key, name=name, stats=stats_of((metadata or {}).get(name, {})))
        for name, key in event_ids.items()
    }
    own = stats_of(plane_stats)
    names = {key: XStatMetadata(id=key, name=str(name)) for name, key in stat_ids.items()}
    return XPlane(name=name, lines=built, event_metadata=events, stat_metadata=names, stats=own)


def profile(*planes, **fields):
    return XSpace(planes=planes, **fields)


def host(*events, **more_lines):
    return plane("/host:CPU", {"main": events, **more_lines})
