import asyncio

from mafia_workflow.engines import idle_loop


def test_an_agents_nap_ends_without_the_clock_moving():
    """This fails if asyncio stops reading its private `_clock_resolution`."""
    loop, woke = idle_loop.IdleLoop(), []
    loop.time = lambda: 0.0
    loop.call_later(0.001, woke.append, True)
    loop.call_soon(loop.stop)
    loop.run_forever()
    loop.close()
    assert woke


def test_a_chore_waits_until_every_task_is_waiting():
    async def games():
        order, done = [], asyncio.Event()
        idle_loop.when_idle(lambda: (order.append("chore"), done.set()))
        for _ in range(3):
            await asyncio.sleep(0.001)
            order.append("move")
        await done.wait()
        return order

    assert idle_loop.run(games()) == ["move", "move", "move", "chore"]
