import threading

import pytest
from plants import ONE_ROW, PLANTS, POINT, clients, compute_in_client, errors, measure, planted, repeat

from mysqllab import Case, Clients, Work

pytestmark = [pytest.mark.alone, pytest.mark.on_disk]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("local", "slow syncs"),
        ("remote", "slow syncs"),
        ("remote", "far away"),
        ("remote", "slow reads"),
        ("local", "slow writes"),
    ],
)
def test_a_planted_limit_is_named_and_a_mixture_is_taken_apart(kind, name):
    setup, plants, mixtures = PLANTS[name]
    plants, mixtures = dict(list(plants.items())[:5]), mixtures[:1]
    with planted(kind, **setup) as lab:
        result = measure(lab, plants, mixtures)
    found = {case: result.compare(case).finding for case in plants}
    assert {case: f.limit for case, f in found.items()} == {case: limit for case, (limit, _) in plants.items()}, (
        result.limits()
    )
    assert all(0.7 <= sum(f.shares.values()) <= 1.001 for f in found.values())
    assert all(abs(error) < 0.25 for error in errors(result, mixtures).values()), result.limits()
    assert "of the time" in repr(result.answer()) and "Where the time went" in repr(result.plot("shares"))


@pytest.mark.parametrize("kind", ["local", "remote"])
def test_time_that_no_cause_explains_is_unclear_and_a_comparison_says_what_spoilt_it(kind):
    with planted(kind, rows=100) as lab:
        paced = Clients(POINT, 2, 0.3, rate=100)
        cases = [
            Case("sleep", repeat("DO SLEEP(0.02)")),
            Case("python", repeat(compute_in_client)),
            Case("paced", paced),
        ]
        quiet = lab.measure("quiet", cases, unit="operations/s")
        assert [quiet.compare(case.name).finding.limit for case in cases] == ["unclear", "client", "unclear"]
        assert "was the bottleneck of “python”" in repr(quiet.compare("python"))
        assert "other work ran" not in repr(quiet.limits()).lower() + quiet.limits().caption

        done, neighbour = threading.Event(), lab.db

        def work():
            while not done.wait(0.002):
                neighbour.execute("SELECT 1")

        thread = threading.Thread(target=work)
        thread.start()
        try:
            busy = lab.measure("busy", [Case("a", repeat(ONE_ROW)), Case("b", clients(Work(ONE_ROW), 1))])
        finally:
            done.set()
            thread.join()
        assert "other work ran on the server" in repr(busy.compare("b")).lower()
