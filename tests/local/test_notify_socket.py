"""systemd's notify socket in the abstract namespace, as user managers and containers have it."""

import os
import socket

from support.mock_server import running


def test_an_abstract_socket_hears_the_daemon(host):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind("\0ragent-notify")
        receiver.settimeout(120)
        environment = os.environ | {"NOTIFY_SOCKET": "@ragent-notify"}
        idle = ("--no-daemonize", "--splay", "--splaylimit=1000y", "--server=localhost", "--logdest=console")
        with running(host, *idle, env=environment) as daemon:
            assert receiver.recv(4096).decode() == f"READY=1\nMAINPID={daemon.pid}\n"
