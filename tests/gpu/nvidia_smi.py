"""What NVIDIA's own tool says of the machine."""

from __future__ import annotations

import csv
import re
import shutil

from lab import Failed, Log


def require_a_gpu(log: Log) -> None:
    if not shutil.which("nvidia-smi"):
        raise Failed("this machine has no NVIDIA GPU, or no driver for it: there is no nvidia-smi")
    if "UUID" not in log.run(["nvidia-smi", "--list-gpus"], check=False):
        raise Failed("this machine has no NVIDIA GPU that works: nvidia-smi lists none")
    log.run(["nvidia-smi"], check=False)


def query(log: Log, fields: str, of: str = "gpu") -> list[dict[str, str]]:
    text = log.run(["nvidia-smi", f"--query-{of}={fields}", "--format=csv,noheader,nounits"])
    return list(csv.DictReader(text.splitlines(), fields.split(","), skipinitialspace=True))


def number(text: str) -> float | None:
    """None for "[N/A]" and its like."""
    return float(text) if re.fullmatch(r"[\d.]+", text) else None


def units(log: Log) -> dict[str, str]:
    """The UUID of each whole card and MIG slice, with that of the card that it is on."""
    found: dict[str, str] = {}
    card = ""
    for uuid in re.findall(r"UUID: ([^)]+)", log.run(["nvidia-smi", "--list-gpus"])):
        if uuid.startswith("MIG-"):
            found.pop(card, None)
        else:
            card = uuid
        found[uuid] = card
    return found


def nvlinks(log: Log) -> dict[tuple[int, int], int]:
    """How many NVLinks join each pair of cards, by nvidia-smi's own numbers."""
    links = {}
    for line in log.run(["nvidia-smi", "topo", "-m"], check=False).splitlines():
        if row := re.match(r"GPU(\d+)\s+((X|NV\d+|[A-Z]{3,4})\s.*)", line):
            for other, cell in enumerate(row[2].split()):
                links[int(row[1]), other] = int(cell[2:]) if re.fullmatch(r"NV\d+", cell) else 0
    return links
