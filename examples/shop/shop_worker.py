"""The Celery worker, which has each order paid for at a third party."""

import os

import httpx2
import psycopg
from celery import Celery
from celery.utils.log import get_task_logger

celery = Celery(broker=os.environ["REDIS_URL"])
payments = httpx2.Client(base_url=os.environ["PAYMENTS_URL"], trust_env=False)
log = get_task_logger(__name__)


@celery.task(name="charge")
def charge(order: int) -> None:
    paid = payments.post("/charges", json={"order": order}).is_success
    status = "paid" if paid else "declined"
    with psycopg.connect(os.environ["DATABASE_URL"]) as db:
        db.execute("UPDATE orders SET status = %s WHERE id = %s", (status, order))
    log.info("order %d is %s", order, status)


@celery.task(name="echo")
def echo(text: str) -> None:
    log.info("%s", text)
