"""Runs a Rust test program, as Cargo's runner, and ends it with the name of any test that takes too long."""

import os
import re
import signal
import subprocess
import sys
import threading

# What a test gets after the minute at which Rust's harness reports it.
MORE_SECONDS = 120


def main() -> int:
    # On one thread the harness reports no slow test.
    threads = str(max(os.cpu_count() or 1, 2))
    program = subprocess.Popen(
        sys.argv[1:],
        stdout=subprocess.PIPE,
        env={"RUST_TEST_THREADS": threads, **os.environ},
        text=True,
        errors="replace",
        start_new_session=True,
    )
    timers: dict[str, threading.Timer] = {}

    def end(name: str) -> None:
        print(f"error: test {name} has not ended in {60 + MORE_SECONDS} seconds", file=sys.stderr, flush=True)
        os.killpg(program.pid, signal.SIGKILL)

    try:
        for line in program.stdout or []:
            print(line, end="", flush=True)
            if slow := re.match(r"test (.+) has been running for over", line):
                timer = timers[slow[1]] = threading.Timer(MORE_SECONDS, end, [slow[1]])
                timer.daemon = True
                timer.start()
            elif (done := re.match(r"test (.+?)(?: - should panic)? \.\.\. ", line)) and done[1] in timers:
                timers.pop(done[1]).cancel()
    except KeyboardInterrupt:
        os.killpg(program.pid, signal.SIGKILL)
    return 1 if program.wait() else 0


if __name__ == "__main__":
    sys.exit(main())
