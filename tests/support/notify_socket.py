"""A mock of systemd's notify socket."""

import contextlib
import os
import socket
import threading

import pytest

from support.mock_server import eventually


class Systemd:
    """Collects what the daemon says on a notify socket."""

    def __init__(self, receiver):
        self.receiver = receiver
        self.said = []
        self.environment = os.environ | {"NOTIFY_SOCKET": receiver.getsockname()}
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self):
        with contextlib.suppress(OSError):
            while message := self.receiver.recv(4096):
                self.said += message.decode().splitlines()

    def wait_for(self, start, times=1):
        eventually(lambda: sum(line.startswith(start) for line in self.said) >= times)


@pytest.fixture
def systemd(host):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(str(host.state / "n"))
        yield Systemd(receiver)
        receiver.shutdown(socket.SHUT_RD)
