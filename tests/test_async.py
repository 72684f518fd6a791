"""`transcribe_async` and `stream_async`."""

import asyncio
import gc
import inspect
import threading

import numpy as np
import pytest

import stapes
from tests.support.waiting import wait_until

QUICK = stapes.Options(language="en", beam_size=1)


def helpers():
    return [thread for thread in threading.enumerate() if thread.name == "stapes async"]


def test_they_give_what_the_plain_forms_give_and_report_on_the_loop(model, samples):
    threads = set()

    async def work():
        async with model.stream_async(samples, QUICK) as stream:
            report = lambda _: threads.add(threading.current_thread())  # noqa: E731
            whole = asyncio.create_task(model.transcribe_async(samples, QUICK, progress=report))
            return tuple([segment async for segment in stream]), await stream.result(), await whole

    segments, streamed, whole = asyncio.run(work())
    assert streamed == whole == model.transcribe(samples, QUICK) and segments == whole.segments
    assert threads == {threading.main_thread()}
    assert inspect.iscoroutinefunction(model.transcribe_async)


def test_cancelling_the_task_stops_the_work_and_leaves_nothing_behind(model, samples, caplog):
    reports = []

    async def work():
        begun = asyncio.Event()
        progress = lambda one: (reports.append(one), begun.set())  # noqa: E731
        task = asyncio.create_task(model.transcribe_async(np.tile(samples, 200), QUICK, progress=progress))
        await begun.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await model.transcribe_async(samples, QUICK)

    assert "smallest bone" in asyncio.run(work()).text
    wait_until(lambda: model.scheduler.idle and not helpers())
    gc.collect()
    assert reports[-1].done_s < reports[-1].total_s / 2
    assert not [record for record in caplog.records if record.name == "asyncio"]


def test_errors_and_the_cancel_event_are_raised_where_it_is_awaited(model, samples):
    (cancel := threading.Event()).set()
    with pytest.raises(stapes.AudioError, match="missing"):
        asyncio.run(model.transcribe_async("missing.wav"))
    with pytest.raises(stapes.CancelledError):
        asyncio.run(model.transcribe_async(samples, cancel=cancel))


def test_a_closed_stream_ends_and_has_no_result(model, samples):
    async def work():
        await (stream := model.stream_async(samples)).aclose()
        assert [segment async for segment in stream] == []
        await stream.result()

    with pytest.raises(stapes.CancelledError):
        asyncio.run(work())
