"""A web service that enqueues jobs, and hears of their ends through one feed instead of a waiter for each.

pip install fastapi uvicorn
uvicorn --app-dir examples web_service:app
"""

import asyncio
from contextlib import asynccontextmanager, suppress
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException

from redraft import Client, Job, RedraftError, Result

# A real service would keep these in its own database, together with the last result's cursor.
finished: dict[str, Result] = {}


async def collect(client: Client) -> None:
    async for result in client.finished_async(batch="posts", follow=True):
        finished[result.job_id] = result


@asynccontextmanager
async def lifespan(app: FastAPI):
    async with Client() as app.state.client:
        # Jobs that the last process left unfinished go on. At the first start there is no such batch.
        with suppress(RedraftError):
            app.state.client.resume("posts")
        collector = asyncio.create_task(collect(app.state.client))
        yield
        collector.cancel()
        # Calls under way are paid for, so they get time to end.
        await asyncio.to_thread(app.state.client.close, grace=20)


app = FastAPI(lifespan=lifespan)


@app.post("/posts", status_code=202)
async def order_post(product: Annotated[str, Body()], request_id: Annotated[str, Body()]):
    job = Job(
        task="Write a post that announces the product in the source.",
        sources={"product": {"text": product}},
        check={"type": "text", "max_chars": 280, "banned": ["guaranteed"]},
    )
    try:
        # With a key, a request that is sent twice is paid for once.
        handle = await app.state.client.submit_async(job, batch="posts", key=request_id)
    except RedraftError as error:
        raise HTTPException(409, str(error)) from None
    return {"job_id": handle.job_id}


@app.get("/posts/{job_id}")
async def read_post(job_id: str):
    result = finished.get(job_id)
    return {"status": result.status, "post": result.answer} if result else {"status": "pending"}
