"""Several threads use Lazuli at once."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import lazuli
import pytest
import torch
from counters import count
from torch import nn

from threads.soak import FRONT_ENDS, soak


@pytest.fixture
def other():
    """Calls a function on a second thread, which lives on."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function: pool.submit(function).result(60)


def ones(*shape):
    return torch.ones(shape).to("lazy")


def look_up(index):
    return ones(3, 2)[torch.tensor([index]).to("lazy")]


@pytest.mark.parametrize("way", FRONT_ENDS)
def test_threads_give_one_threads_results_and_get_their_own_errors(way):
    assert soak(way, threads=8, is_done=lambda count: count == 20) == 160


def test_threads_share_one_graph_and_one_packed_weight():
    layer, together = nn.Linear(67, 131).to("lazy"), threading.Barrier(4)

    @torch.no_grad()
    def request(_):
        result = layer(ones(5, 67)).relu()
        together.wait(60)
        return result.cpu()

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(request, range(16)))
    assert all(torch.equal(result, results[0]) for result in results)
    assert (count("UncachedCompile"), count("PreparedWeights")) == (1, 1)


def test_a_step_leaves_another_threads_work_alone(other):
    theirs = other(lambda: ones(2) + 1)
    lazuli.mark_step()
    assert count("CachedCompile") + count("UncachedCompile") == 0
    assert ((theirs * 2).tolist(), count("CutAtOtherThread")) == ([4, 4], 1)


def test_an_error_waits_for_its_thread(other):
    good, bad = other(lambda: (ones(2) + 1, look_up(7)))
    assert good.tolist() == [2, 2]
    with pytest.raises(IndexError, match="index 7"):
        other(lazuli.mark_step)
    with pytest.raises(RuntimeError, match="has no value"):
        bad.cpu()


def test_an_error_goes_to_whoever_reads_its_result(other):
    bad = other(lambda: look_up(7))
    with pytest.raises(IndexError, match="index 7"):
        bad.cpu()
    assert other(lambda: (ones(1) + 1).item()) == 2


def test_a_thread_hears_that_its_writes_were_taken_back(other):
    total = ones(1)
    bad, _ = other(lambda: (look_up(7), total.add_(1)))
    with pytest.raises(IndexError):
        bad.cpu()
    assert total.item() == 1
    with pytest.raises(IndexError):
        other(lambda: total.add_(1))


def test_a_check_outlives_its_thread():
    with ThreadPoolExecutor(1) as pool:
        task = pool.submit(lambda: [look_up(7), threading.get_native_id()][1]).result()
    # Python's `join` returns a little before the thread has ended.
    while os.path.exists(f"/proc/self/task/{task}"):
        os.sched_yield()
    with pytest.warns(UserWarning, match="thread that has ended.*index 7"):
        assert (ones(1) + 1).item() == 2


def test_an_update_spares_what_another_thread_has_yet_to_read(other):
    weight = ones(1000)
    doubled = other(lambda: weight * 2)
    weight.add_(5)
    lazuli.mark_step()
    assert (other(lambda: doubled.sum().item()), weight.sum().item()) == (2000, 6000)


def test_no_update_of_a_shared_tensor_is_lost():
    total = ones(300)

    def add(_):
        for step in range(50):
            total.add_(1)
            if step % 7 == 0:
                assert len(total.cpu().unique()) == 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    assert total.unique().tolist() == [201]


def test_a_fork_while_threads_run():
    weight, is_over = ones(200, 200), threading.Event()

    def serve():
        while not is_over.is_set():
            weight.add_(weight @ weight * 0)
            lazuli.mark_step()

    with ThreadPoolExecutor(2) as pool:
        servers = [pool.submit(serve) for _ in range(2)]
        statuses = []
        for _ in range(5):
            if not (child := os.fork()):
                os._exit(weight.sum().item() != 40000)
            statuses.append(os.waitpid(child, 0)[1])
        is_over.set()
    assert statuses == [0] * 5 and not any(server.exception() for server in servers)
