"""Figures as people read them. A dash stands for not recorded."""

from __future__ import annotations

from collections.abc import Callable

MISSING = "-"


def format_time(micros: float | None) -> str:
    if micros is None:
        return MISSING
    size = abs(micros)
    if size < 999.5:
        return (
            f"{micros:.3g} us" if size >= 0.001 else f"{micros:f}".rstrip("0").rstrip(".") + " us"
        )
    if size < 999_995:  # from here on it would round to 1000.00 ms
        return f"{micros / 1e3:.2f} ms"
    return f"{micros / 1e6:,.2f} s"


def format_picoseconds(time: float) -> str:
    return format_time(time / 10**6)


def format_bytes(count: float | None) -> str:
    if count is None:
        return MISSING
    if abs(count) < 1024:
        return f"{count:.0f} B"
    for unit in ("KiB", "MiB", "GiB", "TiB"):
        count /= 1024
        if abs(count) < 1023.95 or unit == "TiB":
            break
    return f"{count:,.1f} {unit}"


def format_count(count: float | None, unit: str = "") -> str:
    """Such as `165 GFLOP/s`, or `1.08 G` without a unit."""
    if count is None:
        return MISSING
    for prefix in ("", *"kMGTPE"):
        if count < 999.5 or prefix == "E":
            break
        count /= 1000
    return f"{count:.3g} {prefix}{unit}".rstrip()


def format_amount(count: float | None) -> str:
    """A count, which can be a mean."""
    return MISSING if count is None else f"{count:,.2f}".rstrip("0").rstrip(".")


def format_flop_rate(per_second: float | None) -> str:
    return format_count(per_second, "FLOP/s")


def format_bandwidth(per_second: float | None) -> str:
    return MISSING if per_second is None else f"{format_figure(per_second / 2**30)} GiB/s"


def format_figure(value: float | None) -> str:
    """Three digits, or all of them before the point."""
    if value is None:
        return MISSING
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_share(share: float | None) -> str:
    return MISSING if share is None else f"{share:.1%}"


def signed(value: float, format: Callable[[float], str]) -> str:
    return f"{'+' if value > 0 else ''}{format(value)}"
