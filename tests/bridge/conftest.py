from contextlib import contextmanager

import pytest

from tests.servers import free_port, process, program


@pytest.fixture(scope="session")
def start_server():
    @contextmanager
    def start(*options, env=None):
        port = free_port()
        with process([program("mafia"), "serve", "--port", str(port), *options], lambda out: "Serving" in out, env):
            yield f"http://127.0.0.1:{port}"

    return start


@pytest.fixture(scope="session")
def url(start_server):
    with start_server() as address:
        yield address
