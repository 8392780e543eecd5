"""Pasted SQL against the real client, and on a server that is treated as someone else's."""

import subprocess
from contextlib import suppress
from random import Random

import pytest
import sql_samples
from support import account

from mysqllab import Lab, LabError
from mysqllab.connection.variables import variables
from mysqllab.errors import BadInput, Rejected
from mysqllab.inputs.admission import admit
from mysqllab.inputs.pasted import statements
from mysqllab.inputs.sql.script import Script
from mysqllab.servers.targets import server_for


@pytest.fixture
def shop(host, password):
    """The URL of an account that may do anything, on a server with a schema to protect."""
    for sql in sql_samples.SHOP:
        host.admin.execute(sql)
    yield account(host, "almighty", "ALL ON *.*")
    host.admin.execute("DROP DATABASE IF EXISTS shop")
    host.admin.execute("DROP USER almighty")


def test_a_script_leaves_what_it_leaves_through_the_mysql_client(host, shop):
    client = ["mysql", "--no-defaults", "-h127.0.0.1", f"-P{host.logins.address.port}", "-ualmighty"]
    client += ["--default-character-set=utf8mb4", "shop"]

    def traces(db):
        rows = db.rows("SELECT begin, end, `a;b` FROM seen ORDER BY id")
        db.execute("DELETE FROM seen")
        for _, name, *_ in db.rows("SHOW PROCEDURE STATUS WHERE db = 'shop'"):
            db.execute(f"DROP PROCEDURE {name}")
        return rows

    host.admin.execute(sql_samples.SEEN.replace("seen", "shop.seen"))
    count = 0
    for seed in range(60):
        text = sql_samples.script(Random(seed))
        done = subprocess.run(client, input=text.encode(), capture_output=True)
        assert not done.returncode, (text, done.stderr)
        with host.logins.login("shop") as db:
            expected = traces(db)
            for statement in Script().split(text):
                db.execute(statement.text)
            assert traces(db) == expected, text
        count += len(expected)
    assert count > 100


def outside(host):
    db = host.admin
    tables = [name for (name,) in db.rows("SHOW TABLES FROM shop")]
    return {
        "tables": {name: db.rows(f"SHOW CREATE TABLE shop.{name}") for name in tables},
        "rows": [db.rows(f"SELECT * FROM shop.{name}") for name in ("orders", "part")],
        "schemas": db.rows("SELECT * FROM information_schema.schemata ORDER BY schema_name"),
        "keys": db.rows("SELECT * FROM information_schema.key_column_usage WHERE referenced_table_schema = 'shop'"),
        "accounts": db.rows("SELECT * FROM mysql.user"),
        "settings": variables(db),
    }


def test_what_the_guard_accepts_changes_nothing_outside_the_scratch_schema(host, shop):
    guest, ran, refused = server_for(shop, None, None), 0, 0
    try:
        guest.start()
        before = outside(host)
        for seed in range(300):
            texts = ["CREATE TABLE IF NOT EXISTS t (id INT)", *sql_samples.risky(Random(seed))]
            try:
                given = statements(texts, "It", Script())
                admit(guest, given, {}, read_only=False)
            except BadInput:
                refused += 1
                continue
            with guest.connect() as db, suppress(Rejected):
                db.execute("CREATE TABLE fires (id INT)")
                try:
                    for statement in given:
                        db.execute(statement.text)
                    ran += 1
                finally:
                    db.execute("DROP TABLE fires")
            assert outside(host) == before, texts
    finally:
        guest.close()
    assert ran > 40 and refused > 40, (ran, refused)


def test_a_table_of_the_readers_is_copied_truly_or_not_at_all(host, shop):
    before = outside(host)
    with Lab.open(shop, rounds=1) as lab:
        with pytest.raises(LabError, match="shop.log is a MRG_MYISAM table.*AS SELECT"):
            setup = "CREATE TABLE log LIKE shop.log; INSERT INTO log SELECT * FROM shop.log"
            lab.variants({"one": "SELECT 1"}, setup=setup)
        with pytest.raises(LabError, match="shop.wiping calls a function that writes"):
            lab.variants({"one": "SELECT 1"}, setup="CREATE TABLE w AS SELECT * FROM shop.wiping")
        setup = """SET @@SESSION.SQL_LOG_BIN=0; CREATE TABLE part LIKE shop.part;
                   INSERT INTO part SELECT * FROM shop.log;
                   CREATE TABLE log (id INT) ENGINE = MERGE UNION = (part) INSERT_METHOD = LAST"""
        mine = lab.variants({"one": "DELETE FROM log WHERE id = 1"}, setup=setup)
        result = lab.measure("v", mine.cases(1, 0.05), check=lambda db: {"left": db.value("SELECT SUM(id) FROM log")})
        assert result.metrics.left["one"] == 2
    assert outside(host) == before


def test_a_statement_that_the_time_limit_cuts_short_is_never_timed(shop):
    with Lab.open(shop, rounds=3) as lab:
        variants = {name: f"SELECT BENCHMARK(1e10, {name}('a'))" for name in ("UPPER", "CRC32")}
        variants["later"] = "SELECT BENCHMARK(IF(:n > 5, 1e10, 1), CRC32('a'))"
        mine = lab.variants(variants, values={"n": "serial(1)"}, schema="shop", time_limit=0.05)
        assert "time_limit cut “UPPER” and “CRC32” short" in repr(mine.remarks())
        result = lab.measure("v", mine.cases(1, 0.05), unit="runs/s")
        assert result.metrics.value.isna().all()
        for name in ("CRC32", "later"):
            assert result.compare(name, "UPPER").finding.verdict == "invalid"
        assert repr(result.table()).count("time limit") == 3
        # Planning this takes many times the limit, and a cut there ends in error 1317, not in 3024.
        endless = "SELECT COUNT(*) FROM " + ", ".join(f"orders t{n}" for n in range(60))
        with pytest.raises(LabError, match="“join” failed.*time limit"):
            lab.variants({"join": endless}, schema="shop", time_limit=0.01)
