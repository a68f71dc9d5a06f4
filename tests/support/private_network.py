"""A loopback of its own for a throwaway host, so that twins can run services on the same ports."""

import ctypes
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

CLONE_NEWNET = 0x40000000


@contextmanager
def enter(port):
    """A command prefix that enters a new network. Of the tests' loopback it reaches only `port`."""
    with ThreadPoolExecutor(1) as thread:
        namespace, listener = thread.submit(_listen_in_new_network, port).result()
    with namespace, listener:
        threading.Thread(target=_accept_connections, args=(listener, port), daemon=True).start()
        try:
            yield ("nsenter", f"--net=/proc/{os.getpid()}/fd/{namespace.fileno()}")
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def _listen_in_new_network(port):
    """Moves the calling thread there for good."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "could not make a network namespace")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    return open("/proc/thread-self/ns/net", "rb"), socket.create_server(("127.0.0.1", port))


def _accept_connections(listener, port):
    with suppress(OSError):
        while True:
            connection, _ = listener.accept()
            threading.Thread(target=_relay_connection, args=(connection, port), daemon=True).start()


def _relay_connection(inside, port):
    with inside, socket.create_connection(("127.0.0.1", port)) as outside, ThreadPoolExecutor(1) as thread:
        thread.submit(_copy, inside, outside)
        _copy(outside, inside)


def _copy(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
