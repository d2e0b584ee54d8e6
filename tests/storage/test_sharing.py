import threading
from concurrent.futures import ThreadPoolExecutor

from petri_core.storage.sharing import work_off


def test_the_lead_does_the_share_of_a_helper_that_dies_and_no_share_is_done_twice(bench):
    done, claimed, rest_done = [], threading.Event(), threading.Event()

    def dying(share):
        claimed.set()
        assert rest_done.wait(30)
        raise SystemExit

    def work(share):
        done.append(share)
        if len(done) == 3:
            rest_done.set()
        return True

    with ThreadPoolExecutor() as pool:
        helper = pool.submit(work_off, bench.lab.db, "test", range(4), dying, lead=False)
        assert claimed.wait(30)
        assert work_off(bench.lab.db, "test", range(4), work, lead=True)
    assert isinstance(helper.exception(), SystemExit)
    assert done == [1, 2, 3, 0]
