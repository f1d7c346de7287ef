import pytest
from shop import app

stack = app.fixture(share=["http", "worker"])


def order(stack, item):
    return stack.client().post("/orders", json={"item": item})


def orders(stack):
    return [(each["item"], each["status"]) for each in stack.client().get("/orders").json()]


def test_an_order_is_paid_for(stack):
    assert order(stack, "tea").status_code == 201
    stack["worker"].wait_for_log("order 1 is paid")
    assert orders(stack) == [("tea", "paid")]


def test_a_refused_payment_declines_the_order(stack):
    stack["payments"].expect_oneshot_request("/charges", json={"order": 1}).respond_with_data(
        status=402
    )
    order(stack, "caviar")
    stack["worker"].wait_for_log("order 1 is declined")
    assert orders(stack) == [("caviar", "declined")]


def test_orders_outlast_a_database_outage(stack):
    order(stack, "tea")
    stack["worker"].wait_for_log("order 1 is paid")
    with stack.stopped("db"):
        assert order(stack, "cake").status_code == 503
    assert orders(stack) == [("tea", "paid")]


def test_an_order_waits_for_a_worker_that_is_away(stack):
    with stack.stopped("worker"):
        order(stack, "tea")
        assert orders(stack) == [("tea", "pending")]
    stack["worker"].wait_for_log("order 1 is paid")


@pytest.mark.parametrize("time", ["first", "second"])
def test_no_order_and_no_job_reaches_the_next_test(stack, time):
    assert (orders(stack), stack["payments"].log) == ([], [])
    for _ in range(10):
        order(stack, "tea")
