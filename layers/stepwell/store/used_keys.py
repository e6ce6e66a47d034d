"""An idempotency key outlives its run or batch, so that a redelivery can't start the work again.

Triggers on `runs` and `batches` keep a digest of each deleted row's key, and refuse a new row that
has such a key.
"""

from psycopg.errors import UniqueViolation

from stepwell.errors import Conflict


class KeyUsed(Conflict):
    code = "idempotency_key_used"

    def __init__(self) -> None:
        super().__init__(
            "This request was accepted before, and what it started has since been deleted. "
            "To have it done again, send it with a new idempotency key."
        )


def raise_if_key_used(error: UniqueViolation) -> None:
    if error.diag.table_name == "used_keys":
        raise KeyUsed from None
