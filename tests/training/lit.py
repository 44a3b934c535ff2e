"""A plain `Trainer.fit` that knows nothing of signals or checkpoints: lit.py PACKAGE DEVICES STRATEGY"""

import importlib
import sys
import time

import events
import torch

lightning = importlib.import_module(sys.argv[1])


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, _):
        time.sleep(0.1)
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

    def on_train_start(self):
        self.first = self.global_step
        events.note("started", self.global_step, self.global_rank)

    def on_before_optimizer_step(self, _):
        events.note("trained", self.global_step + 1, self.global_rank)
        if events.ATTEMPT == events.LAST_ATTEMPT and self.global_step == self.first + 4:
            self.trainer.should_stop = True

    def on_save_checkpoint(self, checkpoint):
        events.note("saved", checkpoint["global_step"], self.global_rank)


if __name__ == "__main__":
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=int(sys.argv[2]),
        strategy=sys.argv[3],
        max_epochs=1,
        enable_checkpointing=False,
        enable_progress_bar=False,
        logger=False,
    )
    trainer.fit(Model(), events.loader())
