"""The repair's edits to a statement, and its bisection. They need no server."""

import random

import pytest

from mysqllab.inputs.sql.fingerprint import fingerprint
from mysqllab.studies.repair.clauses import Outline
from mysqllab.studies.repair.rewrites import for_new_syntax
from mysqllab.studies.repair.settings import bisect


def test_bisection_finds_just_the_guilty():
    chance = random.Random(1)
    for _ in range(200):
        suspects = list(range(chance.randint(1, 40)))
        guilty = set(chance.sample(suspects, chance.randint(1, min(3, len(suspects)))))
        assert sorted(bisect(suspects, guilty.issubset)) == sorted(guilty)
    assert bisect([1, 2], lambda _: False) == []


@pytest.mark.parametrize(
    ("sql", "references"),
    [
        ("select a, b from a where b in (a, b)", ["a"]),
        ("select * from s.a x join b as `y` on f(a, b), a z", ["x", "y", "z"]),
        ("select * from (a left join b on a.i = b.i) where exists (select 1 from b c)", ["a", "b", "c"]),
        ("update a, b set a = 1, b = 2", ["a", "b"]),
        ("delete from a where i in (select i from b use index for order by (k), a)", ["a", "b", "a"]),
        ("insert into a (a, b) values (1, 2) on duplicate key update a = 1, b = 2", []),
    ],
)
def test_tables_are_told_from_columns_of_the_same_name(sql, references):
    assert [found.alias for found in Outline(sql).table_references({"a", "b"})] == references


@pytest.mark.parametrize(
    ("sql", "rewritten"),
    [
        ("select a from t group by a", "select a from t group by a order by a"),
        (
            "select a from t where s = 'group by' group by f(a, b) desc, c having sum(d) > (select 1) limit 5",
            "select a from t where s = 'group by' group by f(a, b), c having sum(d) > (select 1) "
            "order by f(a, b) desc, c limit 5",
        ),
        ("select a from t group by a asc order by b", "select a from t group by a order by b"),
        ("select a from t group by a for update", "select a from t group by a order by a for update"),
        ("select sql_cache a from t group by a desc", "select a from t group by a order by a desc"),
        ("select a from t where a rlike '[[:<:]]x'", r"select a from t where a rlike '\\bx'"),
    ],
)
def test_an_edit_does_the_same_to_a_statement_and_to_its_fingerprint(sql, rewritten):
    candidates = for_new_syntax(sql, [], "MySQL 8")
    candidate = next(found for found in candidates if found.rewrite(sql) == rewritten)
    assert candidate.rewrite(fingerprint(sql.encode())).lower() == fingerprint(rewritten.encode())
