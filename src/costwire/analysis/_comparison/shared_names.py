"""Matching the compiled ops of two recordings that name them differently.

A compiled op's name includes its program only if its own recording needs that to tell ops apart.
So one more program, or a recompile, turns `fusion` into `jit_f/fusion` or `jit_f(7)/fusion`.
XLA also numbers its ops anew in each program, so `fusion.8` can be another op on each side.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..._trace.grouping import NUMBERING
from ..._trace.model import Op

NewNames = dict[str, str]
_Origins = dict[str, frozenset[str]]  # for each name, the framework's ops that it was made from


def shared_names(before: Iterable[Op], after: Iterable[Op]) -> tuple[NewNames, NewNames]:
    """For each side, give new names to the ops whose match on the other side has another name."""
    old_ops, new_ops = list(before), list(after)
    old_names, new_names = _with_shared_programs(old_ops, new_ops)
    renumbered = _renumbered(_origins(old_ops, old_names), _origins(new_ops, new_names))
    for name in {op.name for op in old_ops}:
        if final := renumbered.get(old_names.get(name, name)):
            old_names[name] = final
    return old_names, new_names


def _with_shared_programs(before: Iterable[Op], after: Iterable[Op]) -> tuple[NewNames, NewNames]:
    """Put the program in an op's name on both sides or on neither."""
    new_names: tuple[NewNames, NewNames] = ({}, {})
    old_namesakes, new_namesakes = _namesakes(before), _namesakes(after)
    for name in sorted(old_namesakes.keys() & new_namesakes.keys()):
        old, new = old_namesakes[name], new_namesakes[name]
        if old.keys() == new.keys():
            continue
        needs_program = len({*old.values(), *new.values()}) > 1
        for programs, renamed in zip((old, new), new_names):
            for full_name, program in programs.items():
                shared = f"{program}/{name}" if needs_program else name
                if shared != full_name:
                    renamed[full_name] = shared
    return new_names


def _namesakes(ops: Iterable[Op]) -> dict[str, dict[str, str]]:
    """Map each name within a program to the full name and the program of every op that has it."""
    found: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for op in ops:
        if op.program_and_name:
            program, name = op.program_and_name
            found[name][op.name] = program
    return found


def _origins(ops: Iterable[Op], names: NewNames) -> _Origins:
    found: _Origins = defaultdict(frozenset)
    for op in ops:
        found[names.get(op.name, op.name)] |= {op.made_from} if op.made_from else set()
    return dict(found)


def _renumbered(old: _Origins, new: _Origins) -> NewNames:
    """Give BEFORE's ops the names that they have in AFTER."""
    old_copies, new_copies = _numbered_copies(old), _numbered_copies(new)
    renamed: NewNames = {}
    for key, names in old_copies.items():
        if len(names) == len(new_copies.get(key, ())):
            renamed.update(zip(names, new_copies[key]))
    taken = set(renamed.values())
    for name in (old.keys() & new.keys()) - renamed.keys():
        # Keep apart different ops of one name. Ignore scopes, as the user may have renamed one.
        was, now = ({origin.rpartition("/")[2] for origin in side[name]} for side in (old, new))
        if name in taken or (was and now and not was & now):
            renamed[name] = f"{name} (before)"
    return {name: shared for name, shared in renamed.items() if shared != name}


def _numbered_copies(origins: _Origins) -> dict[tuple[str, frozenset[str]], list[str]]:
    """Group the names that have the same origins and differ only in numbers, in XLA's order."""
    found = defaultdict(list)
    for name in sorted(origins, key=lambda name: (len(name), name)):
        if origins[name]:
            found[NUMBERING.sub("", name), origins[name]].append(name)
    return found
