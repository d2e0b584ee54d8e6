"""Lets any number of workers go through one backlog, each share of it done by one of them."""

from collections.abc import Callable, Iterable

from petri_core.storage.database import Database

# Each lock of the embedded set-up is a file. Two shares with one lock only wait for each other.
LOCKS = 1024


def work_off(
    db: Database, backlog: str, shares: Iterable[int], work: Callable[[int], bool], *, lead: bool
) -> bool:
    """`work` does what is left of a share, and returns whether to go on, as this does.

    A share is claimed by a lock, which is free as soon as its holder dies. The `lead` comes back
    to those that others held, so when it returns, everything is done.
    """
    held_by_others = []
    for share in shares:
        with db.lock(f"{backlog}-{share % LOCKS}", wait=False) as ours:
            if not ours:
                held_by_others.append(share)
            elif not work(share):
                return False
    for share in held_by_others if lead else ():
        with db.lock(f"{backlog}-{share % LOCKS}"):
            if not work(share):
                return False
    return True
