"""What the checks run in jobs and logins. The first argument names a function, and results are lines of JSON."""

import ctypes
import json
import os
import signal
import sys
import time
import uuid
from pathlib import Path

if sys.argv[1] in ("try", "hold"):
    # As a user would who wants a GPU that is not theirs.
    os.environ["CUDA_VISIBLE_DEVICES"] = sys.argv[2]

import torch

WIDTH = 2048


def say(**result):
    print(json.dumps(result), flush=True)


def versions():
    """It touches no GPU."""
    say(python=sys.version.split()[0], torch=torch.__version__, cuda=torch.version.cuda)
    if not torch.version.cuda:
        sys.exit("this PyTorch was built without CUDA")


def identify():
    assert torch.ones(8, device="cuda").sum().item() == 8
    cuda, uuids = ctypes.CDLL("libcuda.so.1"), []
    for device in range(torch.cuda.device_count()):
        found = ctypes.create_string_buffer(16)
        assert cuda.cuDeviceGetUuid(found, device) == 0
        uuids.append(f"GPU-{uuid.UUID(bytes=found.raw)}")
    say(variable=os.environ["CUDA_VISIBLE_DEVICES"], given=os.environ["SLURM_JOB_GPUS"], uuids=uuids)


def attempt(_uuid):
    try:
        say(works=torch.ones(8, device="cuda").sum().item() == 8)
    except RuntimeError as error:
        say(works=False, error=str(error).splitlines()[0])


def hold(uuid):
    attempt(uuid)
    time.sleep(600)


class Training:
    """Learns to copy its input."""

    def __init__(self):
        self.model = torch.nn.Linear(WIDTH, WIDTH).to("cuda")
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=1e-3)
        self.steps = 0

    def step(self, batch):
        loss = torch.nn.functional.mse_loss(self.model(batch), batch)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.steps += 1
        return loss.item()


def train(stop_file):
    training, batch = Training(), torch.randn(WIDTH, WIDTH, device="cuda")
    first_loss = last_loss = training.step(batch)
    print("training", flush=True)
    while training.steps < 100 or not Path(stop_file).exists():
        last_loss = training.step(batch)
    say(steps=training.steps, first_loss=first_loss, last_loss=last_loss)


def resume():
    """The first attempt trains until its signal. The second loads what that saved, and makes one more step."""
    signals = []
    signal.signal(signal.SIGUSR1, lambda number, _frame: signals.append(number))
    training, checkpoint = Training(), Path("checkpoint.pt")
    batches = torch.utils.data.DataLoader(
        torch.randn(4096, WIDTH), batch_size=64, num_workers=2, persistent_workers=True
    )
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        training.model.load_state_dict(saved["model"])
        training.step(next(iter(batches)).to("cuda"))
        say(loaded=saved["steps"])
        return
    while not signals:
        for batch in batches:
            training.step(batch.to("cuda"))
            if signals:
                break
    torch.save({"model": training.model.state_dict(), "steps": training.steps}, checkpoint)
    say(saved=training.steps)


def crash():
    """An index past the end fails an assertion in the kernel, which the driver reports as XID 43."""
    print(torch.ones(8, device="cuda")[torch.tensor([9], device="cuda")].item())


if __name__ == "__main__":
    functions = [versions, identify, hold, train, resume, crash]
    {"try": attempt, **{function.__name__: function for function in functions}}[sys.argv[1]](*sys.argv[2:])
