"""The scheduler, with an engine and a window decoder that know nothing of Whisper."""

import threading

import numpy as np
import pytest

from stapes.errors import CancelledError
from stapes.options import Options
from stapes.pipeline.scheduler import Scheduler, Task
from stapes.pipeline.windows import Piece, Window
from tests.support.waiting import wait_until

WINDOW = Window(np.zeros(1, np.float32), (Piece(0, 0),))


class Countdown:
    """An engine whose requests are numbers. It answers each with its square, after so many steps."""

    def __init__(self, capacity):
        self.capacity, self.held, self.batches = capacity, {}, []
        self.may_step = threading.Event()
        self.may_step.set()

    def admit(self, options):
        window = min(set(range(self.capacity)) - self.held.keys(), default=None)
        if window is not None:
            self.held[window] = None
        return window

    def submit(self, window, request):
        self.held[window] = [request, request]

    def advance(self):
        self.may_step.wait()
        self.batches.append(sorted(number for number, _ in self.held.values()))
        for state in self.held.values():
            state[1] -= 1
        return {window: number**2 for window, (number, left) in self.held.items() if left == 0}

    def release(self, window):
        del self.held[window]


class Asker:
    options = Options()

    def __init__(self, *numbers, sequential=False):
        self.numbers, self.sequential = numbers, sequential

    def decode(self, window):
        total = 0
        for number in self.numbers:
            total += yield int(number)
        return total


def run_together(engine, tasks):
    scheduler = Scheduler(engine)
    engine.may_step.clear()
    for task in tasks:
        scheduler.submit(task)
    engine.may_step.set()
    wait_until(lambda: scheduler.idle)


def test_any_request_and_any_result_pass_through_in_order():
    tasks = (Task(Asker(9 - number, 2), WINDOW) for number in range(9))
    assert list(Scheduler(Countdown(3)).run(tasks)) == [(9 - number) ** 2 + 4 for number in range(9)]


def test_a_window_that_ends_is_replaced_while_the_others_go_on():
    engine = Countdown(2)
    run_together(engine, [Task(Asker(number), WINDOW) for number in (20, 2, 3, 4)])
    assert [batch for batch in engine.batches if len(batch) == 2] == [[2, 20]] * 2 + [[3, 20]] * 3 + [
        [4, 20]
    ] * 4


def test_a_sequential_decoder_has_one_window_in_flight():
    engine, decoder = Countdown(4), Asker(3, sequential=True)
    run_together(engine, [Task(decoder, WINDOW) for _ in range(3)])
    assert engine.batches == [[3]] * 9


def test_a_decoder_that_fails_takes_no_other_with_it():
    bad, good = Task(Asker(2, "two"), WINDOW), Task(Asker(5), WINDOW)
    run_together(Countdown(2), [bad, good])
    assert good.result() == 25
    with pytest.raises(ValueError, match="two"):
        bad.result()


def test_a_cancelled_task_leaves_the_engine():
    engine, endless = Countdown(1), Task(Asker(10**12), WINDOW)
    scheduler = Scheduler(engine)
    scheduler.submit(endless)
    wait_until(lambda: engine.batches)
    endless.cancelled = True
    wait_until(lambda: scheduler.idle)
    assert not engine.held
    with pytest.raises(CancelledError):
        endless.result()


def test_tasks_are_taken_only_as_the_batch_needs_them():
    taken = []
    tasks = (taken.append(number) or Task(Asker(1 + 10**12 * bool(number)), WINDOW) for number in range(100))
    scheduler = Scheduler(Countdown(2))
    results = scheduler.run(tasks)
    assert next(results) == 1
    assert len(taken) <= 5
    results.close()
    wait_until(lambda: scheduler.idle)
