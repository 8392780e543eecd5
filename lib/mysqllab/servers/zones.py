"""The SQL that fills a new server's time zone tables.

mysql_tzinfo_to_sql would do, but it reads today's slim zone files as UTC throughout, and says nothing.
"""

import zoneinfo
from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import batched, pairwise

_DAY = 86_400
_PROBES = range(0, 2**31, 3 * _DAY)  # no zone has gone back on a change sooner than this
_ROWS = 500  # 5.7 reads no more than 20,000 bytes a statement from an init file


def _changes(zone: zoneinfo.ZoneInfo, moments: list[datetime]) -> Iterator[tuple[int, int]]:
    """Each second from which the zone has another offset, with that offset."""

    def offset(second: int) -> int:
        return int((datetime.fromtimestamp(second, zone).utcoffset() or timedelta()).total_seconds())

    yield 0, offset(0)
    for probe, (before, after) in zip(_PROBES, pairwise(map(zone.utcoffset, moments)), strict=False):
        if before != after:
            span = range(probe - _DAY, probe + _PROBES.step + _DAY)  # the probes are in local time
            old = offset(span[0])
            second = span.start + bisect_left(span, True, key=lambda second: offset(second) != old)
            yield second, offset(second)


def zone_sql() -> str:
    moments = [datetime(1970, 1, 1) + timedelta(seconds=probe) for probe in _PROBES]
    histories: dict[tuple[tuple[int, int], ...], int] = {}
    tables: dict[str, list[tuple[object, ...]]] = {"": [], "_name": [], "_transition": [], "_transition_type": []}
    for name in sorted(zoneinfo.available_timezones() - {"localtime"}):
        history = tuple(dict(_changes(zoneinfo.ZoneInfo(name), moments)).items())
        if history not in histories:
            number = histories[history] = len(histories) + 1
            kinds = list(dict.fromkeys(offset for _, offset in history))
            tables[""].append((number, "N"))
            tables["_transition_type"] += [(number, kind, offset, 0, "") for kind, offset in enumerate(kinds)]
            tables["_transition"] += [(number, second, kinds.index(offset)) for second, offset in history[1:]]
        tables["_name"].append((name, histories[history]))
    return "".join(
        f"INSERT INTO mysql.time_zone{table} VALUES {','.join(map(repr, some))};\n"
        for table, rows in tables.items()
        for some in batched(rows, _ROWS)
    )
