"""Reading the statements of a migration."""

import pytest

from mysqllab.inputs.sql.script import Script
from mysqllab.studies.migrations.change import parse_change
from mysqllab.studies.migrations.decision import Choice, Verdict, verdict_of
from mysqllab.studies.migrations.steps import displayed, steps
from mysqllab.studies.migrations.views import Harm


def change(sql):
    return parse_change(Script().split(sql)[0], "shop")


@pytest.mark.parametrize(
    ("sql", "spelt"),
    [
        ("ALTER TABLE t LOCK NONE, ADD `lock` INT, ALGORITHM=INPLACE # x", "ALTER TABLE t {}, ADD `lock` INT"),
        (
            "/* x */ ALTER TABLE `a b`.t ADD c CHAR(9) DEFAULT ', LOCK=NONE'",
            "ALTER TABLE `a b`.t {}, ADD c CHAR(9) DEFAULT ', LOCK=NONE'",
        ),
        ("ALTER TABLE t PARTITION BY HASH (id)", "ALTER TABLE t {} PARTITION BY HASH (id)"),
    ],
)
def test_algorithm_and_lock_are_spelt_out_once(sql, spelt):
    assert change(sql).using("COPY", "SHARED") == spelt.format("ALGORITHM=COPY, LOCK=SHARED")


def test_a_chunk_keeps_the_whole_condition():
    found = change("UPDATE s.t u SET a = (SELECT 1 WHERE b = 2), u.c = 3 WHERE a OR b -- why")
    assert (found.table, found.source, found.assigned) == (("s", "t"), "s.t u", {"a", "c"})
    assert found.within("id > 1").endswith("u.c = 3 WHERE (a OR b) AND id > 1")
    assert change("DELETE FROM t").within("id > 1") == "DELETE FROM t WHERE id > 1"


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE x FROM u JOIN t AS x ON u.id = x.u",
        "DELETE FROM x.* USING t x JOIN u USING (id)",
        "UPDATE u, t x SET x.a = u.a WHERE u.id = x.u",
        "UPDATE IGNORE t x LEFT JOIN u USING (id) SET a = 1",
    ],
)
def test_a_join_is_about_the_table_that_it_changes(sql):
    found = change(sql)
    assert (found.table, found.alias, found.joins) == (("shop", "t"), "x", True)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1",
        "ALTER TABLE",
        "DELETE",
        "UPDATE",
        "DROP TABLE t",
        "DELETE FROM t LIMIT 5",
        "DELETE t, u FROM t JOIN u",
        "UPDATE t, u SET t.a = 1, u.a = 1",
    ],
)
def test_other_statements_are_no_change_to_one_table(sql):
    assert change(sql) is None


def test_only_listed_values_pin_a_column():
    assert change("DELETE FROM t WHERE t.a = 5 AND b IN (1, 'x') AND c = d AND e > 1").pinned == {"a", "b"}
    assert not change("DELETE FROM t WHERE a = 5 AND b = 1 OR c = 2").pinned


def test_a_loop_over_rows_is_one_step_and_shows_no_value():
    loop = "".join(f"SELECT {n}; UPDATE t SET a = 'secret{n}' WHERE id = {n};" for n in range(30))
    found = list(steps(Script().split(f"ALTER TABLE t ADD a TEXT; {loop} UPDATE t SET b = 'secret'")))
    assert [len(step) for step in found] == [1, 60, 1]
    assert not any("secret" in displayed(step, show_literals=False) for step in found)


def test_only_positive_evidence_earns_a_go_ahead():
    gentle = Choice("INPLACE", is_gentle=True)
    assert verdict_of([], [], gentle) is Verdict.RUN
    assert verdict_of([], [], Choice()) is Verdict.UNKNOWN
    assert verdict_of([], ["a doubt"], gentle) is Verdict.UNKNOWN
    assert verdict_of([], [], Choice("COPY")) is Verdict.STALLS
    for kind in ("error", "data", "broken", "stall"):
        assert verdict_of([Harm(kind, "t", "")], [], gentle) is not Verdict.RUN
