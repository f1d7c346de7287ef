"""The benchmarks' database, 50 tables of 100 rows, and what their tests do to it."""

TABLES = 50


def statements(key_type, tables=TABLES, big=0):
    """With `big`, there is one more table, of that many rows."""
    for table in range(tables):
        parent = f"REFERENCES t{table // 2} (id)" if table else ""
        yield (
            f"CREATE TABLE t{table} (id {key_type} PRIMARY KEY, parent integer {parent}, "
            "name text NOT NULL, amount integer)"
        )
        yield f"CREATE INDEX t{table}_parent ON t{table} (parent)"
        rows = ", ".join(f"({row % 50 + 1}, 'name number {row}', {row})" for row in range(100))
        yield f"INSERT INTO t{table} (parent, name, amount) VALUES {rows}"
    if big:
        yield f"CREATE TABLE big AS SELECT n id, md5(n::text) v FROM generate_series(1, {big}) n"
        yield "ALTER TABLE big ADD PRIMARY KEY (id)"


def for_mysql(tables, rows):
    """Return the statements that make the same tables, and those that fill them."""
    made, filled = [], []
    for table in range(tables):
        parent = f", FOREIGN KEY (parent) REFERENCES t{table // 2} (id)" if table else ""
        made.append(
            f"CREATE TABLE t{table} (id integer AUTO_INCREMENT PRIMARY KEY, parent integer, "
            f"name text NOT NULL, amount integer, KEY (parent){parent})"
        )
        values = ", ".join(f"({row % 50 + 1}, 'name number {row}', {row})" for row in range(rows))
        filled.append(f"INSERT INTO t{table} (parent, name, amount) VALUES {values}")
    return made, filled


THREE_TABLES = (
    "INSERT INTO t10 (parent, name) VALUES (1, 'new');"
    "UPDATE t20 SET amount = amount + 1 WHERE id = 7;"
    "DELETE FROM t30 WHERE id = 99"
)
WORKLOADS = {
    "only reads": "SELECT count(*) FROM t10",
    "commits to 3 tables": THREE_TABLES,
    "updates 20 tables": ";".join(f"UPDATE t{n} SET amount = 0 WHERE id = 1" for n in range(20)),
    "updates all 50": ";".join(f"UPDATE t{n} SET amount = 0 WHERE id = 1" for n in range(TABLES)),
    "runs DDL": "ALTER TABLE t10 ADD COLUMN extra text",
    "updates 1 of 50,000 rows": "UPDATE big SET v = '' WHERE id = 1",
    "adds 1 to 50,000 rows": "INSERT INTO big VALUES (0, '')",
    "inserts 1,500 rows": "INSERT INTO t0 (name) SELECT 'x' FROM generate_series(1, 1500)",
    "inserts 50,000 rows": "INSERT INTO t0 (name) SELECT 'x' FROM generate_series(1, 50000)",
}
