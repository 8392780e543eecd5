import time

import pytest
from support import PASSWORD, account, cli, eventually, script

from mysqllab import Case, Lab, LabError, Rows, column

SETUP = """-- as pasted
CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, k INT, twice INT AS (k * 2));
CREATE TABLE log (id INT AUTO_INCREMENT PRIMARY KEY, t_id INT);
CREATE TRIGGER noted AFTER DELETE ON t FOR EACH ROW BEGIN INSERT INTO log (t_id) VALUES (OLD.id); END;
INSERT INTO t (k) WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500) SELECT i FROM n;
"""
KEY = {"k": "integers(1, 500)"}


def measure(lab, mine, clients=1, rounds=2, **more):
    result = lab.measure("v", mine.cases(clients, 0.05), unit="runs/s", rounds=rounds, **more)
    assert result.metrics.value.notna().all(), result
    return result


def test_reads_as_pasted_with_a_set_up_of_their_own(lab):
    query = "SELECT id, '100% {x} ? :k;' FROM t WHERE k = :k; -- why?"
    variants = {
        "indexed": {"setup": "CREATE INDEX k ON t (k)", "sql": query},
        "plain": query,
        "other rows": "SELECT id FROM t WHERE k <= :k",
        "session": {"setup": "SET sql_select_limit = 7", "sql": "SELECT id + '1x' FROM t"},
    }
    mine = lab.variants(variants, setup=SETUP, values=KEY)
    assert "different rows. “other rows” and “session” did not match" in repr(mine.remarks())
    assert "“session” warns: Truncated" in repr(mine.remarks())
    assert list(mine.plans().cells.access[:2]) == ["ref", "ALL"]
    m = measure(lab, mine, clients=2).metrics
    assert list((m.rows_returned / m.work).round()[["indexed", "plain", "session"]]) == [1, 1, 7]
    assert m.rows_read["plain"] / m.work["plain"] > 300, "it kept the other variant's index"


def test_writes_start_each_trial_from_the_same_state(lab):
    variants = {
        "at once": "DELETE FROM t WHERE k <= 100",
        "halves": "DELETE FROM t WHERE k <= 50; DELETE FROM t WHERE k <= 100",
    }
    mine = lab.variants(variants, setup=SETUP)
    assert "the same rows" in repr(mine.remarks()) and "each trial is one run" in repr(mine.remarks())
    measure(
        lab,
        mine,
        check=lambda db: (db.value("SELECT COUNT(*) FROM t"), db.value("SELECT MAX(id) FROM log")) == (400, 100),
    )

    mine = lab.variants(
        {"one": "UPDATE t SET k = k + 1 WHERE id = :k", "two": "UPDATE t SET k = k + 2 WHERE id = :k"},
        setup=SETUP,
        values=KEY,
    )
    assert "leave different rows" in repr(mine.remarks())
    m = measure(lab, mine, check=lambda db: {"added": db.value("SELECT SUM(k - id) FROM t")}).metrics
    assert m.work["one"] <= m.added["one"] <= 2 * m.work["one"] + 5


def test_a_write_that_runs_out_of_rows_is_pointed_out(lab):
    variants = {"delete": "DELETE FROM t WHERE id = :k", "update": "UPDATE t SET k = k + 1 WHERE id = :k"}
    mine = lab.variants(variants, setup=SETUP, values={"k": "integers(1, 10)"})
    said = repr(mine.caveats(lab.measure("v", mine.cases(1, 0.4), unit="runs/s", rounds=1)))
    assert "“delete” ran out of rows" in said and "update" not in said


def test_a_set_up_runs_in_its_written_order_and_keeps_its_histograms(lab):
    own = "SET @most = 3; DELETE FROM t WHERE k > @most"
    histograms = "SELECT 1 FROM information_schema.column_statistics WHERE schema_name = DATABASE()"
    variants = {"few": {"setup": own, "sql": "SELECT * FROM t WHERE @most"}, "histograms": histograms}
    m = measure(lab, lab.variants(variants, setup=SETUP + "ANALYZE TABLE t UPDATE HISTOGRAM ON k"), rounds=1).metrics
    assert list((m.rows_returned / m.work).round()) == [3, 1]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT nope FROM t", "Unknown column 'nope'"),
        ("BEGIN; DELETE FROM t", "transaction open"),
        ("SELECT 1 INTO OUTFILE 'x'", "read or write a file"),
    ],
)
def test_an_error_names_the_variant(lab, sql, message):
    with pytest.raises(LabError, match=f"“second”.*{message}"):
        lab.variants({"first": "SELECT 1", "second": sql}, setup=SETUP)


def returning(name, *queries):
    return f"CREATE PROCEDURE {name}() BEGIN {'; '.join(queries)}; END;"


OWN_COLUMN = "ALTER TABLE t ADD extra INT"
PAIRS = f"""CREATE TABLE t (id INT PRIMARY KEY, a TEXT, b TEXT, f FLOAT,
    at TIMESTAMP(6) DEFAULT NOW(6) ON UPDATE NOW(6));
INSERT INTO t (id) VALUES (1), (2); {returning("p", "SELECT 1", "SELECT 2")} {returning("q", "SELECT 1", "SELECT 3")}"""


@pytest.mark.parametrize(
    ("one", "other", "differ", "said"),
    [
        ("SELECT 1; SELECT 3", "SELECT 2; SELECT 3", True, "result set 1 of 2"),
        ("CALL p()", "CALL q()", True, "result set 2 of 2"),
        ("SELECT 12345678901.23", "SELECT 12345678901.24", True, "return different rows"),
        ("CREATE TABLE r AS SELECT 1 a", "CREATE TABLE r AS SELECT 2 a", True, "” in r."),
        ("CREATE TEMPORARY TABLE r AS SELECT 1 a", "CREATE TEMPORARY TABLE r AS SELECT 2 a", True, "” in r."),
        ("SELECT 1 INTO @a", "SET @a = 2", True, "set different values"),
        ("UPDATE t SET a = 'x'", "UPDATE t SET b = 'x'", True, "” in t."),
        ("UPDATE t SET f = 1234567", "UPDATE t SET f = 1234568", True, "” in t."),
        (*({"setup": OWN_COLUMN, "sql": f"UPDATE t SET extra = {n}"} for n in (1, 2)), True, "” in t."),
        ("SELECT 1 UNION SELECT 2", "SELECT 1; SELECT 2", True, "Taken together, they hold the same rows"),
        ("SELECT 2, id FROM t", "SELECT 2.00, id + 0e0 FROM t ORDER BY id DESC", False, "the same rows"),
        ("UPDATE t SET a = 'x'", "UPDATE t SET a = 'x' WHERE id > 0", False, "the same rows"),
        ("SELECT MAX(id) FROM t", "SET @m = (SELECT MAX(id) FROM t); SELECT @m", False, "has it: @m of “other”"),
        ("SELECT id FROM t", {"setup": OWN_COLUMN, "sql": "SELECT id FROM t"}, False, "has it: t.extra of “other”"),
        ("SELECT 1", {"setup": "CREATE TABLE s (a INT)", "sql": "INSERT s VALUE (1); SELECT 1"}, None, "as far as"),
        ("DO 1", "DO 2", None, "Nothing was compared"),
        ("DELETE FROM t WHERE id = 7", "DELETE FROM t WHERE id = 8", None, "Nothing was compared"),
        ("SELECT a FROM t WHERE id = 7", "SELECT b FROM t WHERE id = 8", None, "No variant returned any row"),
        ("SELECT SUM(f), COUNT(a) FROM t", "SELECT MAX(b), COUNT(f) FROM t", None, "anything but NULL or 0"),
        (
            "SELECT id FROM t ORDER BY id",
            "SELECT id FROM t ORDER BY id DESC",
            False,
            "“other” came in a different order",
        ),
    ],
)
def test_all_that_variants_return_set_and_leave_is_compared(lab, one, other, differ, said):
    mine = lab.variants({"one": one, "other": other}, setup=PAIRS)
    digests = [case.rows for case in mine.cases(1, 1)]
    assert (None if None in digests else digests[0] != digests[1]) is differ
    assert said in repr(mine.remarks())
    assert ("left the same data" in repr(mine.remarks())) == (differ is False)


def test_running_out_of_rows_is_seen_in_any_engine_and_inside_a_procedure(lab):
    setup = """CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3), (4), (5), (6), (7), (8), (9);
               CREATE TABLE m ENGINE = MyISAM SELECT * FROM t;
               CREATE PROCEDURE remove(k INT) BEGIN DELETE FROM t WHERE id = k; SELECT 1; END"""
    variants = {
        "call": "CALL remove(:k)",
        "myisam": "DELETE FROM m WHERE id = :k",
        "never": "UPDATE t SET id = 0 WHERE id = -:k",
        "steady": "UPDATE m SET id = id + 10 WHERE id % 10 = :k",
        "locking": "SELECT * FROM t WHERE id = :k FOR UPDATE",
    }
    mine = lab.variants(variants, setup=setup, values={"k": "integers(1, 9)"})
    said = repr(mine.caveats(lab.measure("v", mine.cases(1, 0.4), unit="runs/s", rounds=1)))
    assert "“call” ran out" in said and "“myisam” ran out" in said and "“never” found next to no rows" in said
    assert "steady" not in said and "locking" not in said


def test_a_variant_that_runs_once_a_trial_gets_fresh_values(lab):
    variants = {"made": "CREATE TABLE r AS SELECT :k AS k", "altered": "CREATE TABLE r (k INT); INSERT r VALUE (:k)"}
    mine, seen = lab.variants(variants, values={"k": "integers(1, 1000000000)"}), []
    measure(lab, mine, rounds=3, check=lambda db: seen.append(db.value("SELECT k FROM r")))
    rounds = seen[-6:]
    assert len(set(rounds)) == 3 and rounds[::2] == rounds[1::2]


@pytest.mark.parametrize(
    "values", [{"n, twice": [[1, 2], [2, 4], [3, 6]]}, "SELECT 1 AS n, 2 AS twice UNION SELECT 2, 4 UNION SELECT 3, 6"]
)
def test_values_from_one_row_stay_together(lab, values):
    seen = set()
    mine = lab.variants(
        {"noted": "INSERT INTO r VALUES (:n, :twice)"}, setup="CREATE TABLE r (n INT, twice INT)", values=values
    )
    measure(lab, mine, check=lambda db: seen.update(db.rows("SELECT DISTINCT n, twice FROM r")))
    assert seen == {(1, 2), (2, 4), (3, 6)}


def test_a_rebuilt_table_is_the_same_table_and_the_others_are_left_alone(lab):
    setup = """SET @@SESSION.SQL_LOG_BIN = 0; SET sql_mode = 'PIPES_AS_CONCAT';
        CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1);
        CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, p INT, v CHAR(9) COLLATE utf8mb4_bin,
            at DATETIME NOT NULL DEFAULT '0000-00-00 00:00:00', FOREIGN KEY (p) REFERENCES parent (id));
        INSERT INTO t (id) VALUES (1), (7); DELETE FROM t WHERE id = 7;
        CREATE TRIGGER b BEFORE INSERT ON t FOR EACH ROW SET NEW.v = NEW.v || '3';
        CREATE TRIGGER a BEFORE INSERT ON t FOR EACH ROW SET NEW.v = NEW.v || '4';
        CREATE TRIGGER c BEFORE INSERT ON t FOR EACH ROW PRECEDES b SET NEW.v = '1' || '2';
        CREATE VIEW z AS SELECT id FROM t; CREATE VIEW y AS SELECT id FROM z"""
    write = "INSERT INTO t (p, at) VALUES (1, NOW()); DELETE FROM t WHERE id = 1"
    mine = lab.variants({"one": write, "other": {"setup": "DROP VIEW y, z", "sql": write}}, setup=setup)
    assert "Left out of setup, because only a new replica needs it: “SET @@SESSION.SQL_LOG_BIN" in repr(mine.remarks())
    ids = "SELECT table_id FROM information_schema.innodb_tables WHERE name = CONCAT(DATABASE(), '/parent')"
    keys = "SELECT COUNT(*) FROM information_schema.referential_constraints WHERE constraint_schema = DATABASE()"
    seen = set()
    measure(lab, mine, check=lambda db: seen.add((*db.rows("SELECT id, v FROM t"), db.value(keys), db.value(ids))))
    assert seen == {((8, "1234"), 1, lab.db.value(ids))}

    start = mine.cases(1, 1)[0].setup
    start(lab.db)
    lab.db.execute("UPDATE parent SET id = 2")
    start(lab.db)
    assert lab.db.rows("SELECT * FROM parent, y") == ((1, 1),), "it goes by the server, whoever changed it"


@pytest.mark.parametrize(
    ("variant", "reads_only"),
    [
        ({"setup": "CREATE TABLE s AS SELECT 1", "sql": "SET @a = 1; SELECT * FROM s; CALL p()"}, True),
        ("SELECT * FROM wiping", False),
        ("CALL seldom(1)", False),
    ],
)
def test_whether_variants_only_read(lab, variant, reads_only):
    setup = f"""{PAIRS} CREATE FUNCTION wipe() RETURNS INT DETERMINISTIC BEGIN DELETE FROM t; RETURN 1; END;
        CREATE VIEW wiping AS SELECT wipe(); CREATE PROCEDURE seldom(k INT) IF k = 2 THEN DELETE FROM t; END IF"""
    assert lab.variants({"one": variant}, setup=setup).is_steady is reads_only


def test_on_our_own_server_the_sql_keeps_its_schema_names_and_no_variant_inherits_a_setting(lab):
    setup = "CREATE DATABASE app; USE app; CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)"
    sql = "DELETE FROM app.t WHERE id = 1; CREATE TABLE r AS SELECT @@max_connect_errors AS errors FROM t"
    variants = {"set": {"setup": "SET GLOBAL max_connect_errors = 7", "sql": sql}, "plain": sql}
    for _ in range(2):
        mine = lab.variants(variants, setup=setup)
    m = measure(lab, mine, check=lambda db: {"errors": db.value("SELECT errors FROM app.r")}).metrics
    assert m.errors.to_dict() == {"set": 7, "plain": 100}
    lab.variants({"one": "SELECT 1"})
    assert not lab.db.rows("SHOW DATABASES LIKE 'app'")


SECRET = "s3cret-marker"
PEOPLE = f"""CREATE TABLE person (id INT PRIMARY KEY, name VARCHAR(40), UNIQUE KEY name (name), twin VARCHAR(40));
INSERT INTO person VALUES (1, '{SECRET}', '{SECRET}'), (2, 'other {SECRET}', '{SECRET}');
CREATE TABLE note (id INT PRIMARY KEY); INSERT INTO note VALUES (1), (2);
CREATE TABLE tag (code INT, KEY (code)); CREATE TABLE tagged (code INT, FOREIGN KEY (code) REFERENCES tag (code));
CREATE TABLE wide ({", ".join(f"c{number} TEXT" for number in range(12))}) ROW_FORMAT = COMPACT;
INSERT INTO tagged VALUES (NULL); INSERT INTO wide (c0) VALUES ('');"""


@pytest.fixture(scope="module")
def people(lab, tmp_path_factory):
    """The shared lab, once it holds a dump with a marker in its rows."""
    path = tmp_path_factory.mktemp("dump") / "people.sql"
    path.write_text(PEOPLE)
    lab.restore(path, "people")
    return lab


@pytest.mark.parametrize(
    "given",
    [
        {"variants": {"v": "UPDATE person SET name = twin"}},
        {"variants": {"v": "INSERT INTO person (id, name) VALUES (3, :name)"}, "values": "SELECT name FROM person"},
        {"variants": {"v": "SELECT * FROM person WHERE ) :name"}, "values": "SELECT name FROM person"},
        {"variants": {"v": "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = :name"}, "values": "SELECT name FROM person"},
        {"variants": {"v": {"setup": "ALTER TABLE person ADD UNIQUE (twin)", "sql": "DO 1"}}},
        {"variants": {"v": "DO 1"}, "setup": "ALTER TABLE person MODIFY twin INT"},
        {"variants": {"v": "DO :name"}, "values": "SELECT UUID_TO_BIN(name) AS name FROM person"},
    ],
)
def test_an_error_holds_no_value_of_a_dump(people, given):
    with pytest.raises(LabError, match="failed") as caught:
        people.variants(**given)
    assert SECRET not in str(caught.value)


def test_no_value_of_a_dump_is_shown_or_stored_when_variants_warn_differ_or_fail_in_a_trial(people):
    variants = {
        "warns": "SELECT name + 1 FROM person WHERE name = :name",
        "sets": "SELECT MAX(name) INTO @found FROM person WHERE name <= :name",
        "fails later": "INSERT INTO person (id, name) VALUES (:id, IF(:id < 20, :id, :name))",
    }
    mine = people.variants(variants, values={"name": "SELECT name FROM person", "id": "serial(10)"})
    result = people.measure("v", mine.cases(1, 0.3), unit="runs/s", rounds=1)
    shown = repr([mine.texts(), mine.remarks(), mine.plans(), mine.caveats(result), result.table(), result.answer()])
    stored = "".join(path.read_text() for path in people.folder.iterdir())
    assert "“warns” warns: Truncated" in shown and "Duplicate entry" in stored
    assert SECRET not in shown + stored


def test_a_table_that_only_dynamic_sql_names_is_compared_and_put_back(people):
    script = "PREPARE s FROM 'DELETE FROM note WHERE id = {}'; EXECUTE s; SELECT 1"
    mine = people.variants({"one": script.format(1), "other": script.format(2)})
    assert "” in people.note." in repr(mine.remarks())
    assert people.db.value("SELECT COUNT(*) FROM people.note") == 2


def test_tables_that_only_an_older_server_would_make_are_put_back(people):
    people.variants({"v": "DELETE FROM tagged; DELETE FROM wide"})
    assert people.db.value("SELECT COUNT(*) FROM people.tagged, people.wide") == 1


# Those from here on open a lab of their own, which closes the shared one.
def test_an_existing_schema_is_only_read_and_within_a_time_limit(host, password):
    for sql in (
        "CREATE DATABASE shop",
        "CREATE TABLE shop.t (id INT PRIMARY KEY)",
        "INSERT INTO shop.t VALUES (1), (2)",
    ):
        host.admin.execute(sql)
    host.admin.execute("CREATE FUNCTION shop.wipe() RETURNS INT DETERMINISTIC BEGIN DELETE FROM shop.t; RETURN 1; END")
    try:
        with Lab.open(account(host, "reader", "ALL ON shop.*", "ALL ON `mysqllab\\_%`.*"), rounds=1) as lab:
            guarded = "SELECT id FROM t WHERE @@transaction_read_only AND @@max_execution_time = 10000"
            m = measure(lab, lab.variants({"all": guarded}, schema="shop"), clients=2, rounds=1).metrics
            assert round(m.rows_returned["all"] / m.work["all"]) == 2
            for sql in ("DELETE FROM t", "SELECT wipe()", "WITH x AS (SELECT 1) DELETE FROM t"):
                with pytest.raises(LabError, match="(?i)“w”.*read.only"):
                    lab.variants({"w": sql}, schema="shop")
            endless, started = "SELECT SUM(t0.id) FROM " + ", ".join(f"t t{n}" for n in range(40)), time.monotonic()
            with pytest.raises(LabError, match="“slow”.*time_limit"):
                lab.variants({"slow": endless}, schema="shop", time_limit=0.2)
            assert time.monotonic() - started < 30
        assert host.admin.value("SELECT COUNT(*) FROM shop.t") == 2
    finally:
        host.admin.execute("DROP DATABASE shop")


def test_a_case_runs_on_the_target_that_it_names():
    with Lab.open(rounds=1) as lab:
        lab.add_target("other", "local", server={"sync_binlog": 7})
        lab.add_target("absent", "local:/no/such", required=False)
        assert lab.differences("other").to_dict("index") == {
            "sync_binlog": {"own": "1", "other": "7", "matchable": True}
        }
        lab.fixture("f", "CREATE TABLE f (id INT PRIMARY KEY)", Rows(10, {"id": column.serial()}))

        def look(db):
            return {"seen": db.value("SELECT @@sync_binlog + COUNT(*) FROM f")}

        cases = [Case(name or "own", look, target=name) for name in ("", "other", "absent")]
        seen = lab.observe([*cases, Case("matched", look, target="other", settings={"sync_binlog": 1})])
        assert seen.seen.dropna().to_dict() == {"own": 11, "other": 17, "matched": 11}
        assert "no mysqld" in seen.skipped["absent"]
        for value, digests, said in (("1", 3, "or end with different data, for “b”"), ("UUID()", 2, "not compared")):
            variants = {"a": "SELECT * FROM r", "b": "SELECT @@sync_binlog + 1"}
            mine = lab.variants(variants, setup=f"CREATE TABLE r AS SELECT {value} AS v")
            assert len({case.rows for name in ("", "other") for case in mine.cases(1, 1, name)} - {None}) == digests
            assert said in repr(mine.remarks())
        variants = {"one finds rows": "SELECT 1 FROM f WHERE @@sync_binlog = 7", "none does": "SELECT 1 FROM f WHERE 0"}
        said = repr(lab.variants(variants).remarks())
        assert "or end with different data, for “one finds rows”" in said
        assert "whether the servers agree on “none does”" in said
        with pytest.raises(LabError, match="“a” on the target “other” failed"):
            lab.variants({"a": "SELECT (SELECT id FROM f WHERE @@sync_binlog = 7)"})
        with pytest.raises(LabError, match="add_target"):
            lab.measure("e", [Case("lost", look, target="typo")])


def test_a_borrowed_schema_is_left_empty_whatever_the_sql_made_even_after_a_kill(host, password, home):
    host.admin.execute("CREATE DATABASE lent")
    setup = """CREATE TABLE a (i INT); ALTER TABLE a ADD j INT, RENAME b; /*!50001 CREATE VIEW v AS SELECT 1 */;
               CREATE PROCEDURE p() CREATE TABLE inside (i INT); CALL p()"""
    url = account(host, "borrower", "ALL ON lent.*") + "/lent"
    try:
        with Lab.open(url, rounds=1) as lab:
            measure(
                lab,
                lab.variants({"one": {"setup": "RENAME TABLE b TO c, c TO d", "sql": "TABLE d"}}, setup=setup),
                rounds=1,
            )
        assert host.admin.execute("SHOW TABLES FROM lent") == 0

        stuck = f"lab.variants({{'one': 'DO 1'}}, setup={setup + '; DO SLEEP(600)'!r})"
        with script(f"from mysqllab import *\nlab = Lab.open({url!r})\nprint(1)\n{stuck}"):
            eventually(lambda: host.admin.rows("SHOW TABLES FROM lent LIKE 'inside'"))
        assert cli("clean", MYSQL_PWD=PASSWORD).returncode == 0
        assert host.admin.execute("SHOW TABLES FROM lent") == 0
    finally:
        host.admin.execute("DROP DATABASE lent")
