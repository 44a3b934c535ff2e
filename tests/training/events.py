"""What the trainers share: their data, and the file in which they write down what they do."""

import os

import torch
from torch.utils.data import DataLoader, Dataset

ATTEMPT = int(os.environ.get("SLURM_RESTART_COUNT", "0")) + 1
# A run is done a few steps into this attempt, however fast the machine is.
LAST_ATTEMPT = 4


class Points(Dataset):
    def __len__(self):
        return 10**5

    def __getitem__(self, index):
        return torch.full((4,), index % 7 / 7)


def loader(start_method=None):
    return DataLoader(Points(), batch_size=4, num_workers=2, multiprocessing_context=start_method)


def note(event, step, rank=0):
    who = "worker" if torch.utils.data.get_worker_info() else f"rank{rank}"
    with open("events", "a") as events:
        print(ATTEMPT, who, event, step, file=events)
