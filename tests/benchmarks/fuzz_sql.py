"""Mangled SQL through the splitter, the guard and the fingerprint, which may refuse it but must neither hang nor fail.

Usage: fuzz_sql.py [SECONDS] [SEED]
"""

import resource
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).parents[1]))

import sql_samples

from mysqllab.errors import BadInput
from mysqllab.inputs.migration_markers import forward_half
from mysqllab.inputs.sql.fingerprint import fingerprint
from mysqllab.inputs.sql.guard import Guard
from mysqllab.inputs.sql.readable import readable
from mysqllab.inputs.sql.script import Script
from mysqllab.sql import names

MOST_BYTES, MOST_SECONDS, LONGEST = 2**30, 10, 100_000
PIECES = [*"'\"`\\;()@.,:=#\n\0\xa0é😀", "/*", "*/", "/*!", "/*!99999", "/*+", "-- ", "@@", "1e", "\nDELIMITER ", "\\g"]
PIECES += [f" {word} " for word in ("BEGIN", "END", "IF", "CASE", "WHEN", "THEN", "WHILE", "DO", "SET", "GLOBAL")]
PIECES += ["CREATE ", " DEFINER", " TRIGGER ", "DECLARE x HANDLER FOR ", "PREPARE s FROM '"]
PIECES += [" LIKE ", " WITH ", "shop."]
GUARD = Guard(80402, {"shop"})


def mangled(rng):
    text = sql_samples.script(rng) if rng.random() < 0.4 else ";\n".join(sql_samples.risky(rng))
    for _ in range(rng.randrange(6)):
        start = rng.randrange(len(text) + 1)
        end = start + rng.choice([0, 0, 1, 5, 30, len(text)])
        text = text[:start] + "".join(rng.choices(PIECES, k=rng.randrange(3))) + text[end:]
    if rng.random() < 0.003:  # what takes more than linear time shows only in a long text
        start = rng.randrange(len(text) + 1)
        piece = rng.choice(["".join(rng.choices(PIECES, k=rng.randint(1, 3))), text[start : start + 20] or " "])
        text = text[:start] + piece * (LONGEST // len(piece)) + text[start:]
    return text


def read(text, counts):
    names.created(text)
    names.marks(text, ())
    readable(fingerprint(text.encode()))
    forward_half(text)
    try:
        statements = Script().split(text)
    except BadInput:
        counts["texts refused by the splitter"] += 1
        return
    for statement in statements:
        names.variables_read(statement.tokens)
        for rule in (lambda s: GUARD.as_guest(s, True), GUARD.read_only, lambda s: GUARD.on_throw_away_server(s, True)):
            try:
                rule(statement)
                counts["checks passed"] += 1
            except BadInput:
                counts["checks refused"] += 1


def hang(*_):
    raise TimeoutError(f"one text took over {MOST_SECONDS} s of CPU")


seconds = int(sys.argv[1]) if len(sys.argv) > 1 else 100
seed = int(sys.argv[2]) if len(sys.argv) > 2 else 0
resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
signal.signal(signal.SIGPROF, hang)
counts, slowest, deadline = Counter(), 0.0, time.monotonic() + seconds
while time.monotonic() < deadline:
    text, started = mangled(Random(f"{seed}:{counts['texts']}")), time.process_time()
    counts.update({"texts": 1, "long texts": len(text) > LONGEST // 2, "characters": len(text)})
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        read(text, counts)
    except Exception as error:
        counts["failures"] += 1
        print(f"{error!r} for {text[:300]!r}")
    slowest = max(slowest, time.process_time() - started)
signal.setitimer(signal.ITIMER_PROF, 0)
print(", ".join(f"{count:,} {what}" for what, count in counts.items()))
print(
    f"slowest text {slowest:.1f} s of CPU; target no hang and no traceback: {'MISSED' if counts['failures'] else 'met'}"
)
sys.exit(bool(counts["failures"]))
