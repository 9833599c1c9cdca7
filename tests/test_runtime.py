import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from shapaudit import InputError
from shapaudit.runtime.threads import parallel_map, parallel_stream, running, spans, thread_count


def test_results_keep_their_order_when_tasks_finish_out_of_order():
    second_done = threading.Event()

    def task(k):
        if k == 0:
            assert second_done.wait(30)
        second_done.set()
        return k * k

    with running(2):
        assert parallel_map(task, range(9)) == [k * k for k in range(9)]


def test_settings_nest_and_tasks_run_their_own_maps_serially():
    cores = thread_count()
    with running(3):
        with running():
            assert thread_count() == 3
        with running(-1):
            assert thread_count() == cores
        assert parallel_map(lambda _: thread_count(), range(4)) == [1] * 4
    assert thread_count() == cores


def test_concurrent_calls_keep_their_own_thread_counts():
    together = threading.Barrier(3, timeout=30)

    def call(n_jobs):
        with running(n_jobs):
            together.wait()
            return thread_count()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(call, [1, 5, 9])) == [1, 5, 9]


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failure_stops_the_remaining_tasks_and_their_threads(failure):
    started, threads = [], set()

    def task(k):
        started.append(k)
        threads.add(threading.current_thread())
        raise failure

    with pytest.raises(failure), running(2):
        parallel_map(task, range(1000))
    assert len(started) <= 3
    assert not any(thread.is_alive() for thread in threads)


def test_a_stream_computes_only_a_few_results_ahead():
    started = []
    with running(2):
        stream = parallel_stream(started.append, range(1000))
        next(stream)
        stream.close()
    assert 1 <= len(started) <= 3


@pytest.mark.parametrize("n_jobs", [0, -2])
def test_a_bad_thread_count_is_refused(n_jobs):
    with pytest.raises(InputError, match="n_jobs"), running(n_jobs):
        pass


@pytest.mark.parametrize("terminal", [False, True])
def test_bars_show_only_on_a_terminal_and_labels_stay_text(capsys, monkeypatch, terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    with running(1, progress=True):
        assert parallel_map(abs, [-1, -2], "[/bold] fits") == [1, 2]
    out, err = capsys.readouterr()
    assert out == ""
    assert "[/bold] fits" in err if terminal else err == ""


def test_spans_cover_the_range_once():
    assert spans(7, 3) == [(0, 3), (3, 6), (6, 7)]
    assert spans(0, 3) == []


def test_blas_is_serial_until_the_last_of_two_overlapping_calls_ends():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    import scipy.linalg  # noqa: F401

    first, second = running(), running()
    with threadpool_limits(2, user_api="blas"):
        before = threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert 1 in threads()
        second.__exit__(None, None, None)
        assert threads() == before
