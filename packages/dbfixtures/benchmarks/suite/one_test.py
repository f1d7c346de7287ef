def test(connection, case, turn):
    if connection is None:
        return
    cursor = connection.execute(case["work"])
    # Each statement finds one row, which it would not if an earlier test's work were left.
    assert {result.rowcount for result in cursor.results()} == {1}
    if case["side"] == "rollback":
        connection.rollback()
    else:
        connection.commit()
