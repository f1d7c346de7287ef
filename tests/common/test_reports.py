"""The undocumented part of pytest on which `reports` relies."""

import pytest


def test_a_pytest_traceback_still_takes_sections():
    with pytest.raises(ZeroDivisionError) as caught:
        _ = 1 / 0
    traceback = caught.getrepr()
    traceback.addsection("title", "some evidence")
    assert "some evidence" in str(traceback)
