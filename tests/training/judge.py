"""Says whether a run lost a step, from its `events`. The exit status is 1 if it did."""

import sys

with open(sys.argv[1]) as file:
    events = [(int(attempt), who, event, int(step)) for attempt, who, event, step in map(str.split, file)]


def steps(who, event):
    return [step for _, other, kind, step in events if (other, kind) == (who, event)]


ranks = sorted({who for _, who, _, _ in events} - {"worker"})
checks = {
    "each attempt starts at the step that the last one saved": all(
        steps(rank, "started") == [0, *steps(rank, "saved")] and len(steps(rank, "saved")) == 3 for rank in ranks
    ),
    "each attempt gets further": all(len(set(steps(rank, "started"))) == 4 for rank in ranks),
    "every step is trained once": all(
        steps(rank, "trained") == list(range(1, len(steps(ranks[0], "trained")) + 1)) for rank in ranks
    ),
    "no worker saves": not steps("worker", "saved"),
}
print(*ranks)
for claim, holds in checks.items():
    print("yes:" if holds else "NO:", claim)
if not all(checks.values()):
    print(*(event for event in events if event[2] != "trained"), sep="\n")
    sys.exit(1)
