"""Usage: tracer.py RESULT COMMAND...

Runs a command, and writes to RESULT as JSON what each of its processes ran and cost, and their peak memory together.
It follows them with ptrace, which stops a process only when it forks, runs a program, gets a signal or ends.
"""

import ctypes
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

PTRACE_CONT = 7
PTRACE_GETEVENTMSG = 0x4201
PTRACE_SEIZE = 0x4206
# Forks, vforks, threads, programs and exits; and the processes end with the tracer.
PTRACE_OPTIONS = 0x2 | 0x4 | 0x8 | 0x10 | 0x40 | 0x100000
PTRACE_EVENT_FORK = 1
PTRACE_EVENT_EXEC = 4
PTRACE_EVENT_EXIT = 6
WAIT_FOR_THREADS_TOO = 0x40000000
SECONDS_BETWEEN_SAMPLES = 0.05

libc = ctypes.CDLL(None, use_errno=True)


@dataclass
class Program:
    arguments: list[str]
    cpu_before: float


@dataclass
class Process:
    """`cpu` is of its threads, without its children."""

    programs: list[Program] = field(default_factory=list)
    children: list["Process"] = field(default_factory=list)
    cpu: float = 0


def ptrace(request: int, task: int, data: int) -> bool:
    return bool(libc.ptrace(request, task, None, ctypes.c_void_p(data)) == 0)


def cpu_of(pid: int) -> float:
    clock = ctypes.c_int()
    libc.clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def number_in(path: str, name: str) -> int:
    """From a file of /proc with a `Name: number` on each line. A process that has ended gives 0."""
    with suppress(OSError):
        for line in Path(path).read_text(errors="replace").splitlines():
            if line.startswith(f"{name}:"):
                return int(line.split()[1])
    return 0


class Tracer:
    def __init__(self, pid: int) -> None:
        self.root = Process()
        self.root_pid = pid
        self.running = {pid: self.root}
        # The child of a vfork shows its parent's memory until it runs a program.
        self.with_own_memory: set[int] = set()
        self.peak_kib = 0
        self.code = 0

    def sample_memory(self) -> None:
        """Proportional sizes, so that pages which a fork shares count once."""
        # Parents first, because a parent's share grows when its child runs a program.
        pids = [pid for pid in list(self.running) if pid in self.with_own_memory]
        total = sum(number_in(f"/proc/{pid}/smaps_rollup", "Pss") for pid in pids)
        self.peak_kib = max(self.peak_kib, total)

    def keep_sampling(self) -> None:
        while True:
            self.sample_memory()
            time.sleep(SECONDS_BETWEEN_SAMPLES)

    def follow(self) -> None:
        while self.root_pid in self.running:
            # The clock of a process that has ended can be read until it is reaped.
            waiting = os.waitid(os.P_ALL, 0, os.WEXITED | os.WSTOPPED | os.WNOWAIT | WAIT_FOR_THREADS_TOO)
            assert waiting
            task = waiting.si_pid
            if task in self.running:
                self.running[task].cpu = cpu_of(task)
            _, status = os.waitpid(task, WAIT_FOR_THREADS_TOO)
            if os.WIFSTOPPED(status):
                self.on_stop(task, status)
                continue
            self.with_own_memory.discard(task)
            if self.running.pop(task, None) is self.root:
                self.code = os.waitstatus_to_exitcode(status)

    def on_stop(self, task: int, status: int) -> None:
        event = status >> 16
        if task not in self.running and number_in(f"/proc/{task}/status", "Tgid") == task:
            parent = self.running.get(number_in(f"/proc/{task}/status", "PPid"), self.root)
            self.running[task] = Process()
            parent.children.append(self.running[task])
        if event == PTRACE_EVENT_FORK:
            child = ctypes.c_ulong()
            ptrace(PTRACE_GETEVENTMSG, task, ctypes.addressof(child))
            self.with_own_memory.add(child.value)
        if event == PTRACE_EVENT_EXEC:
            self.with_own_memory.add(task)
            arguments = Path(f"/proc/{task}/cmdline").read_text(errors="replace").split("\0")[:-1]
            self.running[task].programs.append(Program(arguments, cpu_of(task)))
        if event == PTRACE_EVENT_EXIT and task in self.running:
            self.sample_memory()
        ptrace(PTRACE_CONT, task, 0 if event else os.WSTOPSIG(status))


def start(command: list[str]) -> int:
    is_traced, tell = os.pipe()
    pid = os.fork()
    if pid == 0:
        os.read(is_traced, 1)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)
    if not ptrace(PTRACE_SEIZE, pid, PTRACE_OPTIONS):
        os.kill(pid, signal.SIGKILL)
        raise OSError(ctypes.get_errno(), "could not trace the command")
    os.write(tell, b"!")
    return pid


def main() -> int:
    result, *command = sys.argv[1:]
    started = time.monotonic()
    tracer = Tracer(start(command))
    threading.Thread(target=tracer.keep_sampling, daemon=True).start()
    tracer.follow()
    found = {"wall": time.monotonic() - started, "peak_kib": tracer.peak_kib, "root": asdict(tracer.root)}
    Path(result).write_text(json.dumps(found))
    return tracer.code


if __name__ == "__main__":
    sys.exit(main())
