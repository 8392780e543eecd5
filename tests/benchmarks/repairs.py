"""Do real regressions get the right cause, and a repair that works?

    ./lab exec python tests/benchmarks/repairs.py [CASE ...]

It needs the other versions that tests/versions installs. The product's own claim of a repair is not taken: the script
is run with the mysql client, a hint or rewrite is filled with the statements' values, and the result is compared and
timed here, on the two original servers.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from repair_cases import CASES

from mysqllab import Lab, LabError

LAB = Path(__file__).resolve().parents[2] / ".lab"
BACK_WITHIN = 1.5
FEWEST_CAUSES = 10
FEWEST_BACK = 9
PLACEHOLDER = re.compile(r"\?\+?")
TIMED_PAIRS = 101
# A real dump names each table's collation too, so that it is the same on every version.
CREATE_SCHEMA = "CREATE DATABASE app CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci; USE app;"


def target(version):
    return "local" if version == "8.4" else f"local:{LAB}/mysql-{version}/bin/mysqld"


def filled(rewritten, fingerprint, statement):
    """The rewritten fingerprint with the statement's values, as the application would send it."""
    literal = r"('[^']*'|\d+)"
    pattern = re.escape(fingerprint).replace(r"\?\+", "([^()]*)").replace(r"\?", literal)
    values = iter(re.fullmatch(pattern, statement).groups())
    return PLACEHOLDER.sub(lambda _: next(values), rewritten)


def run_script(server, script):
    address = server.logins.address
    command = ["mysql", "--no-defaults", f"-h{address.host}", f"-P{address.port}", f"-u{address.user}", "app"]
    environment = os.environb | {b"MYSQL_PWD": address.password}
    subprocess.run(command, input=script, text=True, env=environment, check=True, stdout=subprocess.DEVNULL)


def answer(db, sql, is_ordered):
    try:
        rows = list(db.rows(sql))
    except LabError as error:
        return f"error {error.code}"
    names = [column[0] for column in db.cursor.description]
    return names, rows if is_ordered else sorted(rows)


def seconds(db, sql):
    started = time.perf_counter()
    db.rows(sql)
    return time.perf_counter() - started


def compared(servers, statements, new_statements, is_ordered, session_settings=()):
    """Whether the answers are equal, and if so, the time on the second server over the time on the first."""
    with servers[0].logins.login() as before, servers[1].logins.login() as after:
        for db in (before, after):
            db.execute("USE app")
        for sql in session_settings:
            after.execute(sql)
        pairs = list(zip(statements, new_statements, strict=True))
        if any(answer(before, old, is_ordered) != answer(after, new, is_ordered) for old, new in pairs):
            return None
        turns = (pairs[turn % len(pairs)] for turn in range(TIMED_PAIRS))
        return statistics.median(seconds(after, new) / seconds(before, old) for old, new in turns)


def run(name, folder):
    """Print the case's line. Returns whether its cause is right, whether it is back, and whether its rows changed."""
    case = CASES[name]
    tables = ", ".join(re.findall(r"CREATE TABLE (\S+)", case.dump))
    (folder / "dump.sql").write_text(f"{CREATE_SCHEMA} {case.dump} ANALYZE TABLE {tables};")
    (folder / "log.sql").write_text("".join(f"{sql};\n" for sql in case.statements * 3))
    with Lab.open(target=target(case.versions[0]), rounds=3) as lab:
        lab.restore(folder / "dump.sql")
        lab.add_target("after", target(case.versions[1]))
        replay = lab.replay(lab.read_log(folder / "log.sql"), change=case.change, budget=10)
        judged = replay.judge(lab.measure_pairs("each", replay.cases()))
        started = time.monotonic()
        repairs = lab.repair(replay, judged)
        took = time.monotonic() - started
        if "-v" in sys.argv:
            print(repairs.causes().markdown, repairs.tried().markdown, repairs.script, sep="\n")
        if not repairs.findings:
            print(f"{name:24} no query is hurt on these versions", flush=True)
            return False, False, False

        servers = [replay.pair.before.server, replay.pair.after.server]
        unrepaired = compared(servers, case.statements, case.statements, case.is_ordered)
        cause = repairs.findings[0].cause
        blames_the_schema = "because the change" in cause
        is_right = all(re.search(pattern, cause) for pattern in case.cause) and blames_the_schema == bool(case.change)
        line = f"{name:24} {' to '.join(case.versions):11} {f'{unrepaired:.1f}x' if unrepaired else 'broken':>7}"
        line += f"  cause {'right' if is_right else 'WRONG'}  {took:3.0f} s"
        if repairs.frame.empty:
            print(f"{line}  no repair", flush=True)
            return is_right, False, False

        (row,) = repairs.frame.itertuples()
        run_script(servers[1], repairs.script)
        statements = case.statements
        if row.type in ("hint", "rewrite"):
            statements = [filled(row.repair, row.fingerprint, sql) for sql in statements]
        session_settings = [sql for sql in row.repair.split("; ") if sql.startswith("SET SESSION")]
        slowdown = compared(servers, case.statements, statements, case.is_ordered, session_settings)
    # A query that was slow has to be quick again. One that was broken has to give its old rows.
    is_back = slowdown is not None and (unrepaired is None or slowdown <= BACK_WITHIN)
    result = f"{slowdown:.2f}x (it claims {1 / row.ratio:.2f}x)" if slowdown else "OTHER ROWS"
    undoes = ", undoing" if repairs.findings[0].repair.candidate.reverts else ""
    print(f"{line}  {'back' if is_back else 'NOT BACK'}: {result} by {row.type}{undoes}", flush=True)
    return is_right, is_back, slowdown is None


def main():
    names = [name for name in sys.argv[1:] if name != "-v"] or list(CASES)
    if unknown := set(names) - CASES.keys():
        sys.exit(f"There is no case {min(unknown)}. Choose from: {', '.join(CASES)}")
    with tempfile.TemporaryDirectory() as folder:
        results = [run(name, Path(folder)) for name in names]
    causes, back, changed = map(sum, zip(*results, strict=True))
    print(f"Of {len(names)}: {causes} right causes, {back} back, {changed} with other rows")
    falls_short = len(names) == len(CASES) and (causes < FEWEST_CAUSES or back < FEWEST_BACK)
    sys.exit(1 if changed or falls_short else 0)


if __name__ == "__main__":
    main()
