"""The API, which takes orders and leaves their payment to the worker."""

import os
from typing import Annotated, Any

import psycopg
from celery import Celery
from fastapi import Body, FastAPI, Request
from fastapi.responses import JSONResponse
from psycopg.rows import dict_row

api = FastAPI()
queue = Celery(broker=os.environ["REDIS_URL"])


def query(sql: str, *values: object) -> list[dict[str, Any]]:
    with psycopg.connect(os.environ["DATABASE_URL"], row_factory=dict_row) as db:
        return db.execute(sql, values).fetchall()


@api.post("/orders", status_code=201)
def place_order(item: Annotated[str, Body(embed=True)]) -> dict[str, Any]:
    [order] = query("INSERT INTO orders (item) VALUES (%s) RETURNING *", item)
    queue.send_task("charge", (order["id"],))
    return order


@api.get("/orders")
def list_orders() -> list[dict[str, Any]]:
    return query("SELECT * FROM orders ORDER BY id")


@api.exception_handler(psycopg.OperationalError)
def database_is_down(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": "The database is unavailable"}, 503)
