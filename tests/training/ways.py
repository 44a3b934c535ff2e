"""Writes down how Lightning would train on all of the job's cards: ways.py FILE

CPU processes stand for the cards, whose count is read as vLLM reads it.
"""

import os
import sys

import lightning
import torch
from lightning.fabric.plugins.environments import SLURMEnvironment

cards = [int(number) for number in os.environ["CUDA_VISIBLE_DEVICES"].split(",")]
fabric = lightning.Fabric(accelerator="cpu", devices=len(cards), strategy="ddp")
environment = fabric.strategy.cluster_environment
starter = "Slurm" if isinstance(environment, SLURMEnvironment) else "Lightning"
if starter == "Slurm" and "SLURM_STEP_ID" not in os.environ and environment.world_size() > 1:
    outcome = f"would wait for {environment.world_size()} tasks of srun"
else:
    fabric.launch()
    met = fabric.all_reduce(torch.tensor(1), reduce_op="sum")
    outcome = f"{int(met)} of {len(cards)} cards, started by {starter}"
if fabric.is_global_zero:
    with open(sys.argv[1], "a") as file:
        print(outcome, file=file)
