"""Reading from bytecode which names a piece of code uses, and which it assigns.

`reach.py` follows these names to find the state that a crash must reset.
"""

import dis
from collections.abc import Collection
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_ASSIGNING = {"STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR"}


class Used(NamedTuple):
    names: frozenset[str]  # of globals, attributes and imported modules
    assigned: frozenset[str]


def used_by(code: CodeType, left_out: Collection[int] = ()) -> Used:
    """Returns the names that the code and the functions inside it use.

    An inner function is skipped if the `id` of its code is in `left_out`.
    """
    names, assigned = _used_directly(code)
    if code.co_name == "<module>":  # it defines its functions, and need not call them
        return Used(names, assigned)
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and id(inner) not in left_out:
            more = used_by(inner, left_out)
            names, assigned = names | more.names, assigned | more.assigned
    return Used(names, assigned)


@lru_cache(maxsize=8192)
def _used_directly(code: CodeType) -> Used:
    names, assigned = set(), set()
    for step in dis.get_instructions(code):
        if step.opname in _ASSIGNING:
            assigned.add(step.argval)
        if step.opcode in dis.hasname and step.opname != "STORE_NAME":
            names.add(step.argval)
    return Used(frozenset(names), frozenset(assigned))
