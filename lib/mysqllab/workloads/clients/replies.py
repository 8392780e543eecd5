"""Reading a reply without decoding it: only the packet lengths, to count the rows and find the end."""

from collections.abc import Callable, Generator

NO_CODE = 0
READ_BYTES = 65536  # more than a TLS record, so none is left half-read where the event loop cannot see it
_OK, _SEND_FILE, _EOF, _ERROR = 0x00, 0xFB, 0xFE, 0xFF
_MORE_RESULTS, _FULL_PACKET = 8, 0xFFFFFF


class Refused(Exception):
    """The arguments are the server's code and message."""


def _after_number(data: bytes, position: int) -> int:
    return position + {252: 3, 253: 4, 254: 9}.get(data[position], 1)


def read_reply(
    recv: Callable[[int], bytes], data: bytes, header: bytes = b"", may_warn: bool = False
) -> Generator[None, None, tuple[int, bytes]]:
    """Reads the reply that starts with `data`, yielding whenever it has to wait for more.

    Returns its rows and its header, the description of its columns. If the reply starts with the `header` that is
    passed in, that is skipped.
    """
    known = bool(header) and data.startswith(header)
    position, ends = (len(header), 1) if known else (0, -1)  # ends: -1 between results, 0 in a header, 1 in the rows
    have, rows, warnings, continued, whole = len(data), 0, 0, False, not known
    while True:
        size = data[position] | data[position + 1] << 8 | data[position + 2] << 16 if position + 4 <= have else 0
        if (end := position + 4 + size) > have:
            parts = [data[position:]]  # joined once, as a packet may take hundreds of reads
            while have < end:
                if not data:
                    raise ConnectionResetError("the server closed the connection")
                yield
                parts.append(data := recv(READ_BYTES))
                have += len(data)
            data = b"".join(parts)
            position, have, whole = 0, len(data), False
            continue
        if ends == 1 and 9 <= size < _FULL_PACKET and data[position + 4] != _ERROR and not continued:
            rows, position = rows + 1, end
            continue
        first, position, body = data[position + 4] if size else 0, end, position + 5
        if continued:  # the rest of a row of 16 MB or more
            continued = size == _FULL_PACKET
            continue
        if first == _ERROR:
            raise Refused(data[body] | data[body + 1] << 8, data[body + 8 : end].decode(errors="replace"))
        if ends < 0 and first == _SEND_FILE:
            raise Refused(NO_CODE, "concurrent clients cannot run LOAD DATA LOCAL; use db.parallel")
        if ends < 0 and first == _OK:
            at = _after_number(data, _after_number(data, body))
            status, warned = data[at], data[at + 2] | data[at + 3]
        elif first != _EOF or size >= 9:  # the column count, a column, or a very short or long row
            rows, continued, ends = rows + (ends == 1), size == _FULL_PACKET, max(ends, 0)
            continue
        elif ends == 0:
            header, ends = data[:end] if whole else header, 1
            continue
        else:
            status, warned = data[body + 2], data[body] | data[body + 1]
        ends, warnings, whole = -1, warnings | warned, False
        if not status & _MORE_RESULTS:
            if warnings and not may_warn:
                raise Refused(NO_CODE, "a statement gave a warning; run it by hand, and then SHOW WARNINGS")
            return rows, header
