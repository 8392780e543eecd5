"""Each tool's dump of one schema, tests/dumps/zoo.sql, gives that schema back.

mariadb-dump 10.11 and phpMyAdmin 5.2 wrote the other files in tests/dumps, and mydumper is run here. The folders of
MySQL Shell and of newer versions of mydumper are put together here, in the layout that their sources describe.
"""

import base64
import json
import os
import shutil
import subprocess

import pytest
from support import PASSWORD, ROOT, account
from xopen import xopen

from mysqllab import LabError
from mysqllab.inputs.restore import drop_schemas, restore

DUMPS = ROOT / "tests" / "dumps"
TABLES = ("animal", "diary", "keeper", "odd name", "visit")
PROGRAMS = """
    SELECT routine_name FROM information_schema.routines WHERE routine_schema = 'zoo'
    UNION SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = 'zoo'
    UNION SELECT CONCAT(event_name, status) FROM information_schema.events
    UNION SELECT referenced_table_name FROM information_schema.referential_constraints WHERE constraint_schema = 'zoo'
"""


def contents(db):
    found = {table: db.rows(f"SELECT * FROM zoo.`{table}`") for table in (*TABLES, "heavy")}
    found["programs"] = set(db.rows(PROGRAMS))
    found["called"] = db.rows("CALL zoo.count_visits()")
    found["collation"] = db.value("SELECT COLLATION(name) FROM zoo.keeper LIMIT 1")
    return found


def write(path, content):
    with xopen(path, "wb", threads=0) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def as_tsv(value, is_binary):
    if value is None:
        return "\\N"
    if is_binary:
        return base64.b64encode(value).decode()
    return str(value).replace("\\", "\\\\").replace("\t", "\\t").replace("\n", "\\n").replace("\r", "\\r")


def write_shell_table(db, folder, table, stem):
    """Returns the bytes in each chunk."""
    columns = [name for name, *_, extra in db.rows(f"SHOW COLUMNS FROM zoo.`{table}`") if "GENERATED" not in extra]
    binary = {name: "FROM_BASE64" for name in columns if name in ("photo", "is_tame")}
    options = {"columns": columns, "decodeColumns": binary, "fieldsTerminatedBy": "\t", "fieldsEscapedBy": "\\"}
    about = {"options": options, "extension": "tsv.zst", "chunking": True, "includesData": True, "includesDdl": True}
    if table == "visit":
        about["histograms"] = [{"column": "guests", "buckets": 4}]
    write(folder / f"{stem}.json", json.dumps(about))
    write(folder / f"{stem}.sql", db.rows(f"SHOW CREATE TABLE zoo.`{table}`")[0][1] + ";\n")
    lines = [
        "\t".join(as_tsv(value, name in binary) for name, value in zip(columns, row, strict=True)) + "\n"
        for row in db.rows(f"SELECT {', '.join(columns)} FROM zoo.`{table}`")
    ]
    size = 10 if table == "visit" else 1
    starts = range(0, len(lines) or 1, size)
    sizes = {}
    for number, start in enumerate(starts):
        name = f"{stem}{'@@' if start == starts[-1] else '@'}{number}.tsv.zst"
        chunk = "".join(lines[start : start + size]).encode()
        write(folder / name, chunk)
        sizes[name] = len(chunk)
    return sizes


def write_shell_dump(db, folder):
    def program(kind, name, column):
        return f"DELIMITER ;;\n{db.rows(f'SHOW CREATE {kind} zoo.{name}')[0][column]} ;;\nDELIMITER ;\n"

    views = {"heavy": "1 AS id, 1 AS doubled", "weights": "1 AS id, 1 AS doubled, 1 AS weight"}
    stems = {name: f"zoo@{name.replace(' ', '%20')}" for name in (*TABLES, *views)}
    write(folder / "@.json", json.dumps({"schemas": ["zoo"], "basenames": {"zoo": "zoo"}, "tzUtc": True}))
    write(folder / "zoo.json", json.dumps({"tables": TABLES, "views": list(views), "basenames": stems}))
    programs = program("EVENT", "tidy", 3) + program("FUNCTION", "twice", 2) + program("PROCEDURE", "count_visits", 2)
    write(folder / "zoo.sql", f"{db.rows('SHOW CREATE DATABASE zoo')[0][1]};\nUSE `zoo`;\n{programs}")
    write(folder / "zoo@animal.triggers.sql", program("TRIGGER", "arrives", 2))
    for view, columns in views.items():
        write(folder / f"zoo@{view}.pre.sql", f"/*!50001 CREATE VIEW `{view}` AS SELECT {columns} */;\n")
        write(folder / f"zoo@{view}.sql", f"/*!50001 DROP VIEW IF EXISTS `{view}`*/;\n{program('VIEW', view, 1)}")
    sizes = {}
    for table in TABLES:
        sizes |= write_shell_table(db, folder, table, stems[table])
    write(folder / "@.done.json", json.dumps({"chunkFileBytes": sizes}))


@pytest.fixture(scope="module")
def originals(lab, tmp_path_factory):
    """The folder of the dumps that are made here, and what each should give back."""
    folder = tmp_path_factory.mktemp("zoo")
    lab.restore(DUMPS / "zoo.sql")
    (folder / "shell").mkdir()
    write_shell_dump(lab.db, folder / "shell")
    if shutil.which("mydumper"):
        account(lab._server, "backup", "ALL ON *.*")
        port = lab.db.value("SELECT @@port")
        login = ["--defaults-file=/dev/null", "--host=127.0.0.1", f"--port={port}", "--user=backup"]
        for name, options in {"mydumper": [], "mydumper-gzip": ["--compress"]}.items():
            command = ["mydumper", *login, "-B", "zoo", "-GER", "--rows=10", "-o", folder / name, *options]
            subprocess.run(command, env=os.environ | {"MYSQL_PWD": PASSWORD}, check=True)
    return folder, contents(lab.db)


@pytest.fixture
def copy_of(originals, tmp_path):
    def copy(name):
        if not (originals[0] / name).exists():
            pytest.skip("mydumper is not installed")
        return shutil.copytree(originals[0] / name, tmp_path / name)

    return copy


@pytest.mark.parametrize("tool", ["shell", "mydumper", "mydumper-gzip"])
def test_a_folder_is_restored_whole(lab, originals, copy_of, tool):
    assert lab.restore(copy_of(tool)).schema == "zoo"
    assert contents(lab.db) == originals[1]
    histograms = lab.db.rows("SELECT column_name FROM information_schema.column_statistics")
    assert histograms == ((("guests",),) if tool == "shell" else ())


@pytest.mark.parametrize("name", ["phpmyadmin.sql", "mariadb-dump.sql"])
def test_a_file_is_restored_whole(lab, originals, name):
    assert lab.restore(DUMPS / name).schema == "zoo"
    assert contents(lab.db) == originals[1]


def test_mariadbs_defaults_and_generated_columns_keep_their_meaning(lab):
    lab.restore(DUMPS / "mariadb-dump.sql")
    lab.db.execute("INSERT INTO zoo.sign (id) VALUES (2)")
    assert lab.db.rows("SELECT words, size, LENGTH(code), ST_AsText(place), secret FROM zoo.sign") == (
        ("(a,b,c,d,e,f,g), it's", 21, 1, "POINT(1 2)", 7),
        ("none", 4, 36, None, None),
    )


def test_a_collation_that_mysql_lacks_is_named_with_one_that_works(lab, tmp_path):
    dump = (DUMPS / "mariadb-dump.sql").read_bytes().replace(b"utf8mb4_unicode_ci", b"utf8mb4_uca1400_ai_ci")
    write(tmp_path / "dump.sql", dump)
    with pytest.raises(LabError, match=r"line \d+.*lacks the collation.*s/utf8mb4_uca1400_ai_ci/utf8mb4_0900_ai_ci/g"):
        lab.restore(tmp_path / "dump.sql")
    write(tmp_path / "dump.sql", dump.replace(b"utf8mb4_uca1400_ai_ci", b"utf8mb4_0900_ai_ci"))
    assert lab.restore(tmp_path / "dump.sql").schema == "zoo"


@pytest.fixture
def new_mydumper(tmp_path):
    top = "/*!40101 SET NAMES binary*/;\n/*!40101 SET SQL_MODE='NO_AUTO_VALUE_ON_ZERO,NO_AUTO_CREATE_USER'*/;\n"
    files = {
        "metadata": "# Started dump at: 2025-01-01\n[`mydumper_0`.`t`]\nrows = 3\n# Finished dump at: 2025-01-01\n",
        "mydumper_0-schema-create.sql.zst": f"{top}CREATE DATABASE /*!32312 IF NOT EXISTS*/ `a.b`;\n",
        "mydumper_0.t-schema.sql.zst": f"{top}CREATE TABLE `t` (id INT PRIMARY KEY, e ENUM('é')) CHARSET=latin1;\n",
        "mydumper_0.t.00000.00001.sql.zst": f'{top}INSERT INTO `t` VALUES(1,"\xe9")\n,(2,NULL)\n;\n'.encode("latin-1"),
        "mydumper_0.t.00001.sql.zst": f"{top}LOAD DATA LOCAL INFILE 'x' REPLACE INTO TABLE `t` CHARACTER SET binary;\n",
        "mydumper_0.t.00001.dat.zst": b"3\t\xe9\n",
        "mysql-schema-create.sql.zst": "CREATE DATABASE `mysql`;\n",
        "mysql.user.00000.sql.zst": f"{top}INSERT INTO `user` VALUES (1);\n",
    }
    for name, content in files.items():
        write(tmp_path / name, content)
    return tmp_path


def test_mydumpers_newer_layout_is_restored_and_a_file_after_it_runs_in_its_schema(lab, new_mydumper):
    write(new_mydumper / "extra", "INSERT INTO t VALUES (4, 'é');")
    database = lab.restore([new_mydumper, new_mydumper / "extra"])
    assert database.left_out == {"the server's own schemas": 1}
    assert lab.db.rows("SELECT * FROM `a.b`.t") == ((1, "é"), (2, None), (3, "é"), (4, "é"))


@pytest.mark.parametrize(
    ("lost", "cause"),
    [
        ("*.dat.zst", "lacks the .dat file"),
        ("*.t.0*", "counts rows in"),
        ("*.t.00000.*", "counts 3 rows in a.b.t, and its files have 1"),
    ],
)
def test_mydumpers_newer_layout_tells_of_lost_rows(lab, new_mydumper, lost, cause):
    for file in new_mydumper.glob(lost):
        file.unlink()
    with pytest.raises(LabError, match=f"incomplete.*{cause}"):
        lab.restore(new_mydumper)


@pytest.mark.parametrize("table", ["t", "mydumper_1"])
@pytest.mark.parametrize("counted_under", ["mydumper_0", "a.b", "a file of its own"])
def test_a_lost_chunk_of_mydumper_is_found_wherever_its_version_counts_rows(lab, new_mydumper, table, counted_under):
    for file in list(new_mydumper.glob("mydumper_0.t[.-]*")):
        file.rename(file.with_name(file.name.replace(".t", f".{table}", 1)))
    if counted_under == "a file of its own":
        write(new_mydumper / "metadata", "Finished dump at: 2022-01-01\n")
        write(new_mydumper / f"mydumper_0.{table}-metadata", "4")
    else:
        section = f"[`{counted_under}`.`{table}`]\nreal_table_name=t\nrows = 4\n"
        write(new_mydumper / "metadata", f"{section}# Finished dump at: 2025-01-01\n")
    with pytest.raises(LabError, match="incomplete: its metadata counts 4 rows in a.b.t, and its files have 3"):
        lab.restore(new_mydumper)
    assert not lab.db.rows("SHOW DATABASES LIKE 'a.b'")


@pytest.mark.parametrize("chunk", ["", ".00000", ".00000.00001"])
def test_a_table_whose_name_looks_like_the_number_of_a_chunk_is_restored(lab, tmp_path, chunk):
    write(tmp_path / "metadata", "[`days`.`20240101`]\nrows = 1\n# Finished dump at: 2025-01-01\n")
    write(tmp_path / "days-schema-create.sql", "CREATE DATABASE `days`;\n")
    write(tmp_path / "days.20240101-schema.sql", "CREATE TABLE `20240101` (id INT);\n")
    write(tmp_path / f"days.20240101{chunk}.sql", "INSERT INTO `20240101` VALUES (7);\n")
    lab.restore(tmp_path)
    assert lab.db.rows("SELECT * FROM days.`20240101`") == ((7,),)


@pytest.mark.parametrize(
    ("tool", "name", "kept_bytes", "cause"),
    [
        ("shell", "@.done.json", None, "unfinished: it has no @.done.json.*make the dump again"),
        ("shell", "zoo@visit@1.tsv.zst", None, "incomplete: it lacks zoo@visit@1.tsv.zst"),
        ("shell", "zoo@visit@@2.tsv.zst", None, "incomplete: it lacks zoo@visit@@2.tsv.zst"),
        ("shell", "zoo@visit@1.tsv.zst", 0, "zoo@visit@1.tsv.zst is cut off"),
        ("shell", "zoo@visit@1.tsv.zst", 20, "zoo@visit@1.tsv.zst is cut off"),
        ("shell", "zoo@visit.json", 20, "zoo@visit.json is cut off"),
        ("mydumper", "metadata", None, "unfinished: it has no file named metadata.*make the dump again"),
        ("mydumper", "metadata", 37, "unfinished: its metadata has no line"),
        ("mydumper", "zoo.visit.00001.sql", 150, "zoo.visit.00001.sql is cut off"),
    ],
)
def test_a_folder_that_is_not_all_there_is_named_and_leaves_nothing(lab, copy_of, tool, name, kept_bytes, cause):
    folder = copy_of(tool)
    if kept_bytes is None:
        (folder / name).unlink()
    else:
        os.truncate(folder / name, kept_bytes)
    with pytest.raises(LabError, match=cause):
        lab.restore(folder)
    assert not lab.db.rows("SHOW DATABASES LIKE 'zoo'")


@pytest.mark.parametrize("row", ["1\t5\n", "99\tmarker\n", "99\n"], ids=["duplicate", "no number", "short"])
def test_a_loaded_row_that_is_not_stored_as_written_stops_the_restore(lab, copy_of, row):
    folder = copy_of("shell")
    write(folder / "zoo@visit@1.tsv.zst", row)
    with pytest.raises(LabError, match=r"zoo@visit@\d.tsv.zst fails, .*warning") as failure:
        lab.restore(folder)
    assert "marker" not in str(failure.value)
    database = restore(lab._server, [folder], "", skip_refused=True)
    assert list(database.refused) == ["zoo.visit"]
    drop_schemas(lab._server, database.schemas)


@pytest.mark.parametrize(("key", "sessions"), [("PRIMARY KEY", 2), ("", 1)])
def test_chunks_run_at_the_same_time_unless_their_order_would_show(lab, tmp_path, monkeypatch, key, sessions):
    monkeypatch.setattr(lab._server, "cores", 2)
    write(tmp_path / "metadata", "Finished dump at: 2025-01-01")
    # In sessions of their own, each chunk waits until it sees the other's row, which takes both running at once.
    meet = """CREATE PROCEDURE meet(row_count INT) BEGIN
        DECLARE waits INT DEFAULT 0;
        WHILE (SELECT COUNT(*) FROM t) < row_count DO
            SET waits = waits + 1 + SLEEP(0.01);
            IF waits > 2000 THEN SIGNAL SQLSTATE '45000'; END IF;
        END WHILE; END;"""
    write(tmp_path / "d.t-schema.sql", f"CREATE TABLE t (id INT {key}, session INT); {meet}")
    for number in (1, 2):
        chunk = f"INSERT INTO t VALUES ({number}, CONNECTION_ID()); CALL meet({sessions});"
        write(tmp_path / f"d.t.0000{number}.sql", chunk)
    lab.restore(tmp_path)
    assert lab.db.rows("SELECT GROUP_CONCAT(id), COUNT(DISTINCT session) FROM d.t") == (("1,2", sessions),)


def test_a_folder_of_sql_files_runs_in_the_order_of_their_numbers(lab, tmp_path):
    with pytest.raises(LabError, match="holds no .sql file"):
        lab.restore(tmp_path)
    write(tmp_path / "2_tables.sql.xz", "CREATE TABLE t (id INT);")
    write(tmp_path / "10_rows.sql.bz2", "INSERT INTO t VALUES (1);")
    write(tmp_path / "._10_rows.sql", "what macOS adds")
    lab.restore(tmp_path)
    assert lab.db.rows("SELECT * FROM restored.t") == ((1,),)
    archive = shutil.make_archive(tmp_path / "all", "gztar", DUMPS)
    with pytest.raises(LabError, match="is a tar archive"):
        lab.restore(archive)
    write(tmp_path / "2_tables.txt", "1\n")
    with pytest.raises(LabError, match="--tab"):
        lab.restore(tmp_path)
