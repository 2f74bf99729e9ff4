import asyncio

import pytest

from pennant.service.concurrency import run_all


async def fail_after(turns):
    for _ in range(turns):
        await asyncio.sleep(0)
    raise ValueError("it broke")


@pytest.mark.parametrize("turns", range(12))
def test_a_loop_that_retries_stops_whenever_it_is_cancelled(turns):
    async def retry():
        for _ in range(50):
            try:
                await run_all([fail_after(2), asyncio.sleep(3600)])
            except ValueError:
                await asyncio.sleep(0)

    async def cancel_it():
        task = asyncio.create_task(retry())
        for _ in range(turns + 1):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(cancel_it())
