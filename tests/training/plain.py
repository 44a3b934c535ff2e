"""A plain training loop, alone or as ranks: plain.py START-METHOD [RANKS-TO-SPAWN]"""

import os
import signal
import sys
import time

import events
import torch
import torch.distributed as dist

model = torch.nn.Linear(4, 1)
step = rank = 0
is_signalled = False


def save_and_exit():
    events.note("saved", step, rank)
    if rank == 0:
        torch.save({"step": step, "model": model.state_dict()}, "checkpoint.pt")
    sys.exit(0)


def handle(*_):
    global is_signalled
    is_signalled = True
    # Only the training loop itself waits for the end of its step. Any other process would save its old copy.
    if not is_training or torch.utils.data.get_worker_info():
        save_and_exit()


# At the top, so that every worker has the handler, however it is started.
is_training = False
signal.signal(signal.SIGUSR1, handle)


def train(spawned_rank=None):
    global step, rank, is_training
    if spawned_rank is not None:
        store = f"file://{os.environ['TMPDIR']}/store"
        dist.init_process_group("gloo", store, rank=spawned_rank, world_size=int(sys.argv[2]))
    elif "RANK" in os.environ:
        dist.init_process_group("gloo")
    rank = dist.get_rank() if dist.is_initialized() else 0
    if os.path.exists("checkpoint.pt"):
        checkpoint = torch.load("checkpoint.pt")
        step = checkpoint["step"]
        model.load_state_dict(checkpoint["model"])
    shared = torch.nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model
    optimizer, first = torch.optim.SGD(model.parameters(), lr=0.01), step
    events.note("started", step, rank)
    is_training = True
    for batch in events.loader(sys.argv[1]):
        optimizer.zero_grad()
        shared(batch).square().mean().backward()
        optimizer.step()
        step += 1
        events.note("trained", step, rank)
        time.sleep(0.1)
        # Every rank must have had the signal.
        stop = torch.tensor(int(is_signalled))
        if dist.is_initialized():
            dist.all_reduce(stop, dist.ReduceOp.MIN)
        if stop:
            save_and_exit()
        if events.ATTEMPT == events.LAST_ATTEMPT and step == first + 5:
            return


if __name__ == "__main__":
    if len(sys.argv) > 2:
        torch.multiprocessing.spawn(train, nprocs=int(sys.argv[2]))
    else:
        train()
