"""The reader's dump goes in whole or not at all, and reaches nothing but its own schemas."""

import gzip
import os
import subprocess

import pandas as pd
import pytest
from support import PASSWORD, account

from mysqllab import LabError

SHOP = r"""
CREATE DATABASE shop; USE shop;
CREATE TABLE item (id INT PRIMARY KEY, name VARCHAR(200), picture BLOB);
CREATE TABLE sale (id INT AUTO_INCREMENT PRIMARY KEY, item INT, FOREIGN KEY (item) REFERENCES item (id));
INSERT INTO item VALUES (1, 'it''s; -- no comment', X'00FF0D0A275C3B'),
  (2, '
CREATE DEFINER=`a`@`b` VIEW;
DELIMITER //', NULL);
CREATE DEFINER=`gone`@`%` VIEW named AS SELECT name FROM item;
CREATE DEFINER='root'@'localhost' FUNCTION twice(n INT) RETURNS INT RETURN 2 * n;
CREATE DEFINER=gone@localhost EVENT tidy ON SCHEDULE EVERY 1 SECOND DO DELETE FROM item;
DELIMITER $$
CREATE DEFINER=CURRENT_USER() TRIGGER sold AFTER INSERT ON item FOR EACH ROW
BEGIN INSERT INTO sale (item) VALUES (NEW.id); END$$
CREATE PROCEDURE reconfigure() SQL SECURITY INVOKER SET GLOBAL general_log = OFF$$
DELIMITER ;
SET autocommit = 0;
INSERT INTO item VALUES (3, 'naïve', '');
"""
TABLE = "CREATE TABLE t (id INT PRIMARY KEY);\n"


def written(folder, content, name="dump.sql"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def assert_is_the_shop(db):
    assert db.rows("SELECT * FROM shop.item") == (
        (1, "it's; -- no comment", b"\0\xff\r\n'\\;"),
        (2, "\nCREATE DEFINER=`a`@`b` VIEW;\nDELIMITER //", None),
        (3, "naïve", b""),
    )
    assert db.rows("SELECT COUNT(*), shop.twice(2), (SELECT item FROM shop.sale) FROM shop.named") == ((3, 4, 3),)
    assert db.value("SELECT status FROM information_schema.events") == "DISABLED"


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=["plain", "gzip", "windows"],
)
def test_a_dump_by_hand_is_restored_whole(lab, tmp_path, saved):
    database = lab.restore(written(tmp_path, saved(SHOP)))
    assert database.schema == "shop" and set(database.tables.table) == {"item", "sale"}
    assert_is_the_shop(lab.db)
    with pytest.raises(LabError, match="1227"):
        lab.db.execute("CALL shop.reconfigure()")


@pytest.fixture(scope="module")
def mysqldump(lab, tmp_path_factory):
    lab.restore(written(tmp_path_factory.mktemp("shop"), SHOP))
    account(lab._server, "backup", "ALL ON *.*")
    login = ["mysqldump", "--no-defaults", "-h127.0.0.1", f"-P{lab.db.value('SELECT @@port')}", "-ubackup", "-R", "-E"]
    dumps = {
        how: subprocess.run([*login, how], env=os.environ | {"MYSQL_PWD": PASSWORD}, capture_output=True, check=True)
        for how in ("shop", "--all-databases")
    }
    return {how: done.stdout.replace(lab._server.scratch.name.encode(), b"spare") for how, done in dumps.items()}


@pytest.mark.parametrize("how", ["shop", "--all-databases"])
def test_what_mysqldump_wrote_is_restored_without_its_server(lab, tmp_path, mysqldump, how):
    top = b"""/*!999999\\- enable the sandbox mode */
SET @@SESSION.SQL_LOG_BIN= 0;
SET @@GLOBAL.GTID_PURGED=/*!80000 '+'*/ '3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5';
CHANGE MASTER TO MASTER_LOG_FILE='binlog.000002', MASTER_LOG_POS=4;
/*!50003 SET sql_mode = 'STRICT_TRANS_TABLES,NO_AUTO_CREATE_USER' */;
"""
    database = lab.restore(written(tmp_path, top + mysqldump[how]), "" if how == "shop" else "shop")
    assert database.schema == "shop" and database.left_out["replication"] == 3
    assert_is_the_shop(lab.db)


def test_a_dump_that_is_cut_off_anywhere_leaves_nothing(lab, tmp_path, mysqldump):
    whole = mysqldump["shop"]
    for cut in [whole[: whole.index(mark)] for mark in (b"no comment", b",(3,", b"UNLOCK", b"-- Dump completed")]:
        with pytest.raises(LabError, match=r"cut off.* line \d+"):
            lab.restore(written(tmp_path, cut))
        assert not lab.db.rows("SHOW DATABASES LIKE 'shop'")
    with pytest.raises(LabError, match="cut off or damaged"):
        lab.restore(written(tmp_path, gzip.compress(whole)[:-20]))


def test_an_error_is_named_with_its_file_and_line(lab, tmp_path):
    files = [written(tmp_path, TABLE), written(tmp_path, "-- rows\n\nINSERT INTO t\nVALUES (1);\n" * 2, "rows.sql")]
    with pytest.raises(LabError, match=r"rows.sql fails on line 7, .*Duplicate entry"):
        lab.restore(files, "mine")
    assert not lab.db.rows("SHOW DATABASES LIKE 'mine'")


@pytest.mark.parametrize(
    "statement",
    [
        "system touch {path};",
        "\\! touch {path}\n;",
        "tee {path};",
        "source {path};",
        "SELECT 1 INTO OUTFILE '{path}';",
        "LOAD DATA LOCAL INFILE '{dump}' INTO TABLE t;",
        "LOAD DATA INFILE '{dump}' INTO TABLE t;",
        "CREATE TABLE u (id INT) DATA DIRECTORY '{path}';",
        "CREATE DEFINER=root@localhost PROCEDURE p() SET GLOBAL general_log_file = '{path}'; CALL p();",
        "DELETE FROM mysql.user;",
    ],
)
def test_a_dump_reaches_no_shell_and_no_file(lab, tmp_path, statement):
    path, dump = tmp_path / "made", tmp_path / "dump.sql"
    with pytest.raises(LabError, match="fails on line 2"):
        lab.restore(written(tmp_path, TABLE + statement.format(path=path, dump=dump)))
    assert not path.exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TABLE.encode("utf-16"), "UTF-16"),
        (b"", "makes no table"),
        (f"CREATE SCHEMA a; USE a; {TABLE} CREATE SCHEMA b; USE b; {TABLE}", "schemas a, b. Set `schema`"),
    ],
)
def test_a_file_that_will_not_do_says_why(lab, tmp_path, content, cause):
    with pytest.raises(LabError, match=cause):
        lab.restore(written(tmp_path, content))


def test_a_notebook_adds_files_to_its_folder(lab):
    name = lab.save("queries.csv", pd.DataFrame({"sql": ['a, "b"'], "flag": [True], "ratio": [None]}))
    assert (lab.folder / name).read_text() == 'sql,flag,ratio\n"a, ""b""",true,\n' and name == "lab.queries.csv"
    with pytest.raises(LabError, match="suffix"):
        lab.save("../x.csv", "")


def test_variants_run_in_a_dump_and_what_they_reach_is_put_back(lab, tmp_path):
    lab.restore(written(tmp_path, SHOP))
    insert = "INSERT INTO item (id, name) VALUES (:id, CONCAT(:word, :n))"
    values = {"id": "serial(10)", "word, n": [["a", 1], ["b", 2]], "name": "SELECT name FROM item"}
    mine = lab.variants({"plain": insert, "quiet": insert.replace("INTO", "IGNORE INTO")}, values=values)
    assert "the same rows" in repr(mine.remarks())
    assert_is_the_shop(lab.db)  # which counts the rows that the trigger wrote
    pair = {"related": "SELECT CONCAT(:word, :n) IN ('a1', 'b2'), :name IS NOT NULL", "true": "SELECT 1, 1"}
    assert "the same rows" in repr(lab.variants(pair, values=values).remarks())
    with pytest.raises(LabError, match="Nothing fills :other"):
        lab.variants({"one": "SELECT :other"}, values="SELECT name FROM item")


def test_a_later_target_is_a_copy_with_its_own_settings(lab, tmp_path):
    lab.restore(written(tmp_path, SHOP))
    lab.add_target("other", "local", server={"sort_buffer_size": "1M"})
    assert list(lab.differences("other").index) == ["sort_buffer_size"]
    assert_is_the_shop(lab._fleet.named["other"].admin)
