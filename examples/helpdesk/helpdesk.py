"""A help desk agent's tools. The runtime supplies the rest, as agent.toml says."""

from dataclasses import dataclass

from devstack.agent import ToolContext, tool


@dataclass
class Order:
    item: str
    cents: int
    refunded: bool = False


ORDERS = {("dev", 1): Order("teapot", 2400), ("acme", 1): Order("anvil", 9900)}


def find_order(number: int, context: ToolContext) -> Order:
    """Look up one of the customer's orders."""
    # The tenant comes from the caller's token, so no model can ask for another's.
    if (key := (context.identity.tenant, number)) not in ORDERS:
        raise LookupError(f"there is no order {number}")
    return ORDERS[key]


@tool(approval=True)
def refund(number: int, context: ToolContext) -> str:
    """Refund an order in full."""
    order = find_order(number, context)
    if order.refunded:
        raise ValueError(f"order {number} has been refunded already")
    order.refunded = True
    return f"refunded {order.cents} cents"
