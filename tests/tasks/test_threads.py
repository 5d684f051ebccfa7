import threading

import pytest
from threadpoolctl import threadpool_limits

from tasks.threads import in_parallel, threads


def test_results_keep_the_order_of_the_items():
    assert in_parallel(lambda i: i * i, range(50)) == [i * i for i in range(50)]
    assert in_parallel(abs, []) == []


def test_a_limit_on_threads_keeps_all_work_in_the_caller():
    with threadpool_limits(1):
        assert threads() == 1
        assert set(in_parallel(lambda _: threading.get_ident(), range(9))) == {
            threading.get_ident()
        }


@pytest.mark.skipif(threads() < 2, reason="needs two cores")
def test_two_items_run_at_once_and_a_helpers_error_reaches_the_caller():
    meeting, caller = threading.Barrier(2, timeout=20), threading.get_ident()

    def meet(_):
        meeting.wait()
        if threading.get_ident() != caller:
            raise KeyError("from the helper")

    with pytest.raises(KeyError, match="from the helper"):
        in_parallel(meet, range(2))


def test_nested_use_ends():
    assert in_parallel(lambda n: sum(in_parallel(abs, range(n))), [3, 4, 5]) == [3, 6, 10]
