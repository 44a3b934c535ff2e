"""What the benchmarks of the daemon and the portal share."""

import http.client
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

LAB = Path(os.environ["LAB"])
FOLDER = LAB / "work"
TOOLS = Path(__file__).parent


def as_user(user: str, *command: str) -> str:
    words = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", *command]
    return subprocess.run(words, cwd=FOLDER, check=True, capture_output=True, text=True).stdout.strip()


def as_ada(*command: str) -> str:
    return as_user("ada", *command)


def queue_bench(*measures: str, environment: dict[str, str] | None = None) -> dict[str, float]:
    """Runs it as ada in a new folder, on whichever commands are first on PATH."""
    folder = tempfile.mkdtemp(dir=LAB)
    shutil.chown(folder, "ada")
    program = shutil.copy(TOOLS / "queue-bench", folder)
    words = ["setpriv", "--reuid=ada", "--regid=ada", "--init-groups", "env", f"HOME={folder}", program, *measures]
    return dict(json.loads(subprocess.run(words, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE).stdout))


@contextmanager
def serving(configuration: str, state: Path) -> Iterator[int]:
    """Yields the daemon's process id."""
    os.environ["ROTA_SOCKET"] = f"{LAB}/bench.sock"
    (LAB / "bench.toml").write_text(configuration)
    subprocess.run(["install", "-d", "-o", "ada", FOLDER], check=True)
    command = ["rota", "serve", f"--config={LAB}/bench.toml", f"--state={state}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
        reader = threading.Thread(target=list, args=[daemon.stderr])
        try:
            if not any("Try this" in line for line in daemon.stderr or []):
                sys.exit("the daemon did not start")
            # A full pipe would hold the daemon up.
            reader.start()
            yield daemon.pid
        finally:
            daemon.terminate()
            if reader.is_alive():
                reader.join()


def median_ms(rounds: int, work: Callable[[], object]) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return (time.perf_counter() - began) * 1000

    return statistics.median(once() for _ in range(rounds))


def sign_in() -> Callable[[str], bytes]:
    """Returns a function that fetches a page as ada."""
    link = urlsplit(as_ada("rota", "portal"))
    connection = http.client.HTTPConnection(link.netloc)
    connection.request("GET", f"{link.path}?{link.query}")
    answer = connection.getresponse()
    key = re.findall(r'data-finish="(\w+)"', answer.read().decode())[0]
    headers = {"Cookie": answer.headers["Set-Cookie"].split(";")[0], "X-Rota-Key": key}

    def fetch(path: str) -> bytes:
        connection.request("GET", path, headers=headers)
        answer = connection.getresponse()
        body = answer.read()
        if answer.status != 200:
            sys.exit(f"{path} answered {answer.status}: {body[:300]!r}")
        return body

    return fetch


def compare(heading: str, few: dict[str, float], many: dict[str, float]) -> None:
    print(f"{heading:40}{'small':>10}{'large':>10}{'ratio':>8}")
    for name, small in few.items():
        print(f"{name:40}{small:10.1f}{many[name]:10.1f}{many[name] / small:8.1f}")
