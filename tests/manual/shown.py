#!/usr/bin/python3
"""Checks that each line which a page shows is a line of a command's real output: shown.py OUTPUT-FILE <LINES

Spacing may differ, and `...` stands for anything. A word that contains a digit or a slash may differ, which covers
numbers, times, paths, links and tokens. So may the names of days and months, and the bars of a chart.
"""

import re
import sys
from pathlib import Path

DAYS = "Mon|Tue|Wed|Thu|Fri|Sat|Sun|today|tomorrow|yesterday"
MONTHS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec"
VARYING = re.compile(
    rf"""
      [^\s`'"(]*/[^\s`'",;)]*(?<![.:])
    | [\w-]*\d(?:[\w:.+-]*\w)?
    | \b(?:{DAYS}|{MONTHS})\b
    | [\u2580-\u259f]+
    """,
    re.VERBOSE,
)
MARK = "\0"


def steady(text: str) -> str:
    """The text without spaces, and with one mark for each run of words that may differ."""
    return re.sub(f"{MARK}+", MARK, "".join(VARYING.sub(MARK, text).split()))


def appears(shown: str, lines: list[str]) -> bool:
    pattern = re.compile(".*".join(re.escape(steady(part)) for part in shown.split("...")))
    return any(pattern.fullmatch(line) for line in lines)


def main() -> int:
    output = Path(sys.argv[1]).read_text(errors="replace").splitlines()
    lines = [steady(line) for line in output]
    missing = [line for line in sys.stdin.read().splitlines() if line.strip() and not appears(line, lines)]
    if missing:
        print("these lines are only on the page:", *missing, "the real output:", *output, sep="\n")
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
