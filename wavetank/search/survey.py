"""What a scenario can test of some code, found out before its first run."""

import msgspec


class Survey(msgspec.Struct, frozen=True):
    # The invariants, marks and fault kinds that cannot apply, each with the reason.
    not_checked: dict[str, str] = {}
    skipped: str = ""  # why the whole scenario cannot apply, if it cannot
