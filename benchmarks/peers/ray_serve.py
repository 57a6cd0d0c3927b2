"""Ray Serve with an empty handler, or with the same network in torch as Serve's docs write it.

python -m benchmarks.peers.ray_serve haproxy|default|empty MODEL PORT

The routes are /empty, and /torch/BATCH_SIZE. The mode `empty` is `haproxy` with only the first.
"""

import os
import signal
import sys
from unittest import mock

from fastapi import FastAPI, Request

from senti_ray.serving import loopback, server


def build_applications(model_directory):
    from ray import serve

    empty, api = FastAPI(), FastAPI()
    options = {
        "max_ongoing_requests": 64,
        "ray_actor_options": {"num_cpus": 0},
        "logging_config": {"enable_access_log": False},
    }

    @serve.deployment(**options)
    @serve.ingress(empty)
    class Empty:
        @empty.post("/")
        async def answer(self, request: Request):
            await request.body()
            return {}

    @serve.deployment(**options)
    @serve.ingress(api)
    class Torch:
        def __init__(self):
            from benchmarks.peers.ray_data import TutorialPeer

            self.peer = TutorialPeer(model_directory, 0, 1, length=1)

        @serve.batch(max_batch_size=1, batch_wait_timeout_s=0)
        async def score_batch(self, texts: list[str]):
            return self.peer({"text": texts})["confidence"].tolist()

        @api.post("/{size}")
        async def answer(self, size: int, request: Request):
            self.score_batch.set_max_batch_size(size)
            return {"confidence": await self.score_batch((await request.json())["texts"][0])}

    return {"empty": Empty.bind(), "torch": Torch.bind()}


def main(mode, model_directory, port):
    get_environment = loopback.build_environment
    overrides = (
        {"RAY_SERVE_ENABLE_HA_PROXY": "0", "RAY_SERVE_THROUGHPUT_OPTIMIZED": "0"}
        if mode == "default"
        else {}
    )
    with (
        mock.patch.object(loopback, "build_environment", lambda f: get_environment(f) | overrides),
        server.start_serve("127.0.0.1", int(port), None),
    ):
        from ray import serve

        for name, application in build_applications(os.path.abspath(model_directory)).items():
            if mode != "empty" or name == "empty":
                serve.run(application, name=name, route_prefix=f"/{name}")
        print("Serving", file=sys.stderr, flush=True)
        signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
