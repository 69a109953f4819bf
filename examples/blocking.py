"""No event loop: a thread pool sends orders to an agent whose behavior is a plain function.

    python examples/blocking.py

Run it again, and no order is counted twice. Delete shop.json to start over.
"""

from concurrent.futures import ThreadPoolExecutor

import perdure


def take_order(turn: perdure.sync.Turn) -> str:
    # A turn that runs again gets the saved receipt, and does not charge twice.
    receipt: str = turn.once("charge", lambda: f"receipt for {turn.body['cents']} cents")
    turn.remember("cents", turn.recall("cents", 0) + turn.body["cents"])
    return receipt


with perdure.sync.open_runtime("shop.json", behaviors={"till": take_order}) as rt:
    till = rt.spawn("till", kind="till")

    def order(number: int) -> object:
        return rt.ask("till", {"cents": 100 * number}, idempotency_key=f"order-{number}")

    with ThreadPoolExecutor(4) as pool:
        print(*pool.map(order, range(1, 5)), sep="\n")
    print(till.recall("cents"), "cents in all")
