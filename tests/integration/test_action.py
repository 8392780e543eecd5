"""The GitHub Action's script, and through it the command line, on a Django application."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import django_shop
import pytest
from replays import untimed
from ruamel.yaml import YAML
from support import ROOT

from mysqllab import Lab
from mysqllab.studies.replay.policy import read_policy
from mysqllab.studies.replay.sentences import acceptances, reasons

ACTION = YAML(typ="safe").load(ROOT / "action.yml")
REAL_LAB = f'exec "{sys.executable}" -m mysqllab "$@"'


def act(tmp_path, lab, folder, **inputs):
    """Run the action's own step as a runner would. `lab` is the script that stands in for the launcher."""
    (step,) = (step for step in ACTION["runs"]["steps"] if step.get("id") == "check")
    (tmp_path / ".ci").symlink_to(ROOT / ".ci")
    (tmp_path / "lab").write_text(f"#!/bin/sh\n{lab}\n")
    (tmp_path / "lab").chmod(0o755)
    values = {f"${{{{ inputs.{name} }}}}": inputs.get(name, "") for name in ACTION["inputs"]}
    environment = os.environ | {name: values[expression] for name, expression in step["env"].items()}
    environment |= {"GITHUB_ACTION_PATH": str(tmp_path), "RUNNER_TEMP": str(tmp_path)}
    environment |= {"GITHUB_OUTPUT": str(tmp_path / "outputs"), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    (tmp_path / "outputs").touch()
    run = subprocess.run(["bash", "-ec", step["run"]], cwd=folder, env=environment, capture_output=True, text=True)
    return run, dict(line.split("=", 1) for line in (tmp_path / "outputs").read_text().splitlines())


def test_no_step_has_an_expression_in_its_shell():
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])


@pytest.mark.parametrize(
    ("ending", "status", "outcome"),
    [
        ("exit 0", 0, "pass"),
        ("""mkdir "$6"; echo '{"outcome": "hold"}' > "$6/14_your_workload.outcome.json"; exit 1""", 1, "hold"),
        ("exit 1", 1, "error"),
        ("exit 2", 2, "error"),
        ("exit 3", 3, "unknown"),
    ],
)
def test_inputs_stay_text_and_the_status_is_handed_on(tmp_path, ending, status, outcome):
    odd = "a b'\"; $(touch made) `touch made` *\nnext"
    run, outputs = act(tmp_path, f"printf '%s\\0' \"$@\"; {ending}", tmp_path, profile=odd, migrate=odd, change=odd)
    assert run.stdout.split("\0").count(odd) == 3
    assert not (tmp_path / "made").exists()
    assert (run.returncode, outputs["outcome"]) == (status, outcome)


@pytest.fixture(scope="module")
def application(tmp_path_factory):
    return django_shop.generate(tmp_path_factory.mktemp("django"))


def test_a_harmless_django_migration_passes(application, tmp_path):
    django_shop.propose(application, django_shop.HARMLESS)
    parameters = {"dump": "dump.sql", "log": "slow.log", "seconds": 0.05, "clients": 2}
    (application / "ci.yaml").write_text(json.dumps({"notebooks": {"14_your_workload": parameters}}))
    run, outputs = act(tmp_path, REAL_LAB, application, profile="ci.yaml", migrate=django_shop.MIGRATE)
    assert (run.returncode, outputs["outcome"]) == (0, "pass"), run.stdout + run.stderr

    summary = (tmp_path / "summary").read_text()
    assert "ADD COLUMN `slug`" in summary
    assert "CREATE TABLE `shop_coupon`" in summary
    assert "UPDATE shop_product" in summary
    assert not any(word in summary for word in ("INSERT INTO django_", "INSERT INTO auth_", "SET NAMES", "COMMIT"))
    stored = "".join(path.read_text() for path in (tmp_path / outputs["folder"]).rglob("*") if path.is_file())
    assert django_shop.PRIVATE not in stored + run.stdout + run.stderr


@pytest.fixture(scope="module")
def held(application):
    """One replay of a migration that does four kinds of harm, each to a table of its own. None needs a timing."""
    harmful = [django_shop.DROP_INDEX, django_shop.DROP_COLUMN, django_shop.NARROW, django_shop.COPY_TABLE]
    django_shop.propose(application, harmful)
    with pytest.MonkeyPatch.context() as patch, Lab.open() as lab:
        patch.setenv("MYSQLLAB_MIGRATE", django_shop.MIGRATE)
        patch.setenv("MYSQLLAB_MIGRATE_DIR", str(application))
        lab.restore(application / "dump.sql")
        lab.add_target("after", "local")
        applied = lab.apply_change(rows={"shop_visit": 50_000_000})
        replay = lab.replay(lab.read_log(application / "slow.log"), change=applied)
        replay.next_version(lab.read_log(application / "next.log"))
        yield untimed(lab, replay)


def accepting(judged, harms):
    """The judgement under the `accept` entries that a hold prints for these harms."""
    entries = YAML(typ="safe").load("\n".join(acceptances(judged.evidence, harms)))
    return replace(judged, policy=read_policy(judged.policy.threshold, entries))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("shop_customer", ["no longer uses the index"]),
        ("shop_product", ["Unknown column", "50 values of shop_product.old_code are lost"]),
        ("shop_payment", ["alters 150 values of shop_payment.amount"]),
        ("shop_visit", ["blocks writes to shop_visit", "50,000,000 rows"]),
    ],
)
def test_each_harm_holds_the_migration_for_its_own_reason(held, table, words):
    texts = {query.id: query.text for query in held.evidence.queries}
    others = [harm for harm in held.outcome.harms if table not in texts.get(harm.subject, harm.subject)]
    alone = accepting(held, others)
    said = " ".join(reason.plain for reason in reasons(alone.evidence, alone.outcome))
    assert alone.outcome.value == "hold"
    assert all(word in said for word in words), said


def test_it_passes_once_the_printed_entries_are_accepted(held):
    assert all(entry in held.decision().markdown for entry in acceptances(held.evidence, held.outcome.harms))
    accepted = accepting(held, held.outcome.harms)
    assert accepted.outcome.value == "pass", accepted.decision().plain
    assert not accepted.outcome.unmatched


def test_the_next_version_goes_first_when_a_column_goes(held):
    assert "Deploy the code first" in held.decision().plain
