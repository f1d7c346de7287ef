def test(connection, case, turn):
    with connection.cursor() as cursor:
        for statement in case["work"].split(";"):
            # Each statement finds a row, which it would not if an earlier test's work were left.
            assert cursor.execute(statement)
            assert cursor.lastrowid in (0, None, case["rows"] + 1)
    connection.commit()
