"""A deployment on a cluster that was started without the body limit."""

import os
import subprocess
import sys

import pytest

from senti_ray.serving.guards import PROXY_CALLBACK, PROXY_CALLBACK_VARIABLE
from senti_ray.serving.loopback import find_free_port

# The resolver expands this to 127.0.0.1, but `is_loopback` does not. So the test exposes no port.
EXTERNAL_HOST = "127.1"
DEPLOY = """
import sys
import ray
from ray import serve
from senti_ray.execution.cluster import connect
from senti_ray.execution.ray_private import keep_serve_on_loopback
from senti_ray.serving.deployment import Arguments, build

host, port, model, variable, callback = sys.argv[1:]
hook = f"{keep_serve_on_loopback.__module__}.{keep_serve_on_loopback.__name__}"
with connect(None, {"worker_process_setup_hook": hook}):
    serve.start(http_options={"host": host, "port": int(port)})
    application = build(Arguments(model=model))
    # The replica has the variable, but the proxy, which reads the bodies, does not.
    options = {"num_cpus": 0, "runtime_env": {"env_vars": {variable: callback}}}
    deployment = application._bound_deployment
    deployment = deployment.options(ray_actor_options=options, max_constructor_retry_count=1)
    try:
        serve.run(deployment.bind(*deployment.init_args))
    except RuntimeError:
        print(serve.status().applications["default"].deployments["Sentiment"].message)
"""


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("has_body_limit", [False, True])
def test_a_replica_starts_beyond_loopback_only_if_the_proxy_has_the_body_limit(
    model_path, has_body_limit
):
    environment = os.environ | {"SENTI_RAY_TOKEN": "secret"}
    if has_body_limit:
        environment[PROXY_CALLBACK_VARIABLE] = PROXY_CALLBACK
    arguments = [
        EXTERNAL_HOST,
        find_free_port(),
        model_path,
        PROXY_CALLBACK_VARIABLE,
        PROXY_CALLBACK,
    ]
    command = [sys.executable, "-c", DEPLOY, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    if has_body_limit:
        assert result.stdout == ""
    else:
        assert f"Set {PROXY_CALLBACK_VARIABLE}={PROXY_CALLBACK} on every node" in result.stdout
