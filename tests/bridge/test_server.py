import json
import os
import socket
import subprocess
import time

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from openenv_bridge import MafiaEnv
from openenv_bridge.server import MAX_MESSAGE_BYTES
from tests.servers import free_port, process, program


def socket_to(url, **options):
    return connect(f"{url.replace('http', 'ws')}/ws", proxy=None, **options)


def ask(connection, message):
    connection.send(message if isinstance(message, str | bytes) else json.dumps(message))
    return json.loads(connection.recv(30))


@pytest.mark.parametrize(
    "message",
    [
        "not json",
        "[]",
        b"\x00",
        "[" * 5000,
        {"type": "mcp", "data": {}},
        {"type": "step", "data": {}},
        {"type": "step", "data": {"verb": 3, "extra": "\ud800"}},
        {"type": "step", "data": {"verb": "kill", "bid": "high"}},
        {"type": "reset", "data": {"playrs": 3}},
    ],
    ids=lambda message: ascii(message)[:40],
)
def test_a_bad_message_gets_an_error_and_the_game_goes_on(url, message):
    with socket_to(url) as connection:
        first = ask(connection, {"type": "reset", "data": {"seed": 0, "episode_id": "mine"}})["data"]["observation"]
        assert ask(connection, message)["type"] == "error"
        assert ask(connection, {"type": "step", "data": first["legal_actions"][0]})["type"] == "observation"
        assert ask(connection, {"type": "state"})["data"] == {"episode_id": "mine", "step_count": 1}


def test_an_oversized_message_closes_its_connection(url):
    with socket_to(url) as connection, pytest.raises(ConnectionClosed, match="1009"):
        ask(connection, "x" * (MAX_MESSAGE_BYTES + 1))


def test_foreign_origins_and_hosts_and_the_stateless_routes_are_refused(url):
    with pytest.raises(InvalidStatus, match="403"):
        socket_to(url, origin="http://elsewhere.example")
    with socket_to(url, origin=url) as connection:
        assert ask(connection, {"type": "state"})["type"] == "state"
    with httpx.Client(base_url=url, trust_env=False) as http:
        assert http.get("/schema").status_code == 200
        assert http.get("/schema", headers={"Host": "elsewhere.example"}).status_code == 403
        assert [http.post(path, json={}).status_code for path in ("/reset", "/step", "/mcp")] == [404] * 3


@pytest.mark.slow
def test_a_token_is_required_once_set_and_abandoned_connections_give_their_slots_back(start_server):
    with start_server("--max-games", "1", "--idle-seconds", "2", env={"MAFIA_ENV_TOKEN": "sesame"}) as url:
        with pytest.raises(InvalidStatus, match="401"):
            socket_to(url, additional_headers={"Authorization": "Bearer wrong"})
        key = {"additional_headers": {"Authorization": "Bearer sesame"}}

        def wait_for_a_slot():
            for _ in range(100):
                connection = socket_to(url, **key).__enter__()
                try:
                    if ask(connection, {"type": "state"})["type"] == "state":
                        return connection
                except ConnectionClosed:
                    time.sleep(0.1)
            pytest.fail("The slot never came back.")

        silent = wait_for_a_slot()
        with socket_to(url, **key) as second:
            assert json.loads(second.recv(30))["data"]["code"] == "CAPACITY_REACHED"
        with pytest.raises(ConnectionClosed, match="idle"):
            silent.recv(30)
        wait_for_a_slot().socket.shutdown(socket.SHUT_RDWR)
        wait_for_a_slot().close()
        time.sleep(0.5)
        with MafiaEnv(url, token="sesame").sync() as client:
            assert client.reset().observation.legal_actions


@pytest.mark.slow
def test_another_address_needs_a_token():
    command = [program("mafia-env-server"), "--host", "0.0.0.0"]
    result = subprocess.run(
        command, env=os.environ | {"MAFIA_ENV_TOKEN": ""}, capture_output=True, text=True, timeout=120
    )
    assert (result.returncode, "MAFIA_ENV_TOKEN" in result.stderr) == (2, True)


@pytest.mark.slow
def test_a_client_that_drops_leaves_no_traceback():
    port = free_port()
    with process([program("mafia"), "serve", "--port", str(port)], lambda out: "Serving" in out) as server:
        for message in [{"type": "reset"}, {"type": "state"}, {"type": "nonsense"}] * 3:
            connection = socket_to(f"http://127.0.0.1:{port}").__enter__()
            connection.send(json.dumps(message))
            connection.socket.shutdown(socket.SHUT_RDWR)
        with socket_to(f"http://127.0.0.1:{port}") as last:
            assert ask(last, {"type": "reset"})["type"] == "observation"
        server.terminate()
        server.wait(15)
        assert "Traceback" not in server.log.read_text()
