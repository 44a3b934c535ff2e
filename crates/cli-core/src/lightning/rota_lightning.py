"""Lets PyTorch Lightning go on across the time limits of a Rota job with `--resume`.

When the job gets its signal, the trainer finishes its step, saves a checkpoint and exits. In the job's next
attempt, `Trainer.fit` loads that checkpoint. Lightning finds this module through its entry points.
"""

from __future__ import annotations

import functools
import hashlib
import importlib
import inspect
import itertools
import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

# Not zero, so that `python train.py && python evaluate.py` doesn't go on with a half-trained model.
EXIT_INTERRUPTED = 75
# Several ranks must stop at the same step. They agree on that about this often, since it makes the GPUs wait.
SECONDS_BETWEEN_CHECKS = 1.0
MOST_STEPS_BETWEEN_CHECKS = 100

_fit_numbers = itertools.count()


def for_lightning() -> list[Any]:
    return _callbacks("lightning.pytorch")


def for_pytorch_lightning() -> list[Any]:
    return _callbacks("pytorch_lightning")


def _callbacks(package: str) -> list[Any]:
    if "ROTA_RESUME_SIGNAL" not in os.environ or "SLURM_JOB_ID" not in os.environ:
        return []
    return [_new_callback(package)]


def _new_callback(package: str) -> Any:
    return _plug_into(package)()


@functools.lru_cache(maxsize=None)  # noqa: UP033, since a job may run Python 3.8
def _plug_into(package: str) -> type:
    """Has the package's `Trainer.fit` load checkpoints, and returns the class of the callback that saves them."""
    lightning = importlib.import_module(package)
    fit = lightning.Trainer.fit

    # No hook of a callback runs early enough to choose the checkpoint.
    @functools.wraps(fit)
    def resuming_fit(trainer: Any, *arguments: Any, **keywords: Any) -> Any:
        call = inspect.signature(fit).bind(trainer, *arguments, **keywords)
        for callback in trainer.callbacks:
            if isinstance(callback, _Resume) and not _is_handled_already(trainer):
                callback.folder = _checkpoint_folder(next(_fit_numbers))
                given = call.arguments.get("ckpt_path")
                call.arguments["ckpt_path"] = _choose_checkpoint(callback.folder, given)
        try:
            return fit(*call.args, **call.kwargs)
        except Exception as error:
            # Under "ddp_spawn" the first rank's exit arrives as an error, whose traceback would only alarm.
            if getattr(error, "exit_code", None) == EXIT_INTERRUPTED:
                sys.exit(EXIT_INTERRUPTED)
            raise

    lightning.Trainer.fit = resuming_fit
    return type("RotaResume", (_Resume, lightning.Callback), {"package": package})


def _signal_number() -> int:
    return int(os.environ["ROTA_RESUME_SIGNAL"])


def _attempt() -> int:
    return int(os.environ.get("SLURM_RESTART_COUNT", "0")) + 1


def _is_handled_already(trainer: Any) -> bool:
    """Whether the script has a handler of its own, or Lightning will install one, as it does under `srun`."""
    environment = getattr(trainer.strategy, "cluster_environment", None)
    environment = environment or getattr(trainer._accelerator_connector, "cluster_environment", None)
    return bool(getattr(environment, "auto_requeue", False)) or callable(signal.getsignal(_signal_number()))


def _checkpoint_folder(fit_number: int) -> Path:
    """Each job, command line and call of `fit` has its own, so that no run loads the checkpoint of another."""
    # The other ranks may be started with other arguments than the first.
    if "LOCAL_RANK" not in os.environ or "ROTA_RESUME_PROGRAM" not in os.environ:
        command = repr([os.path.basename(sys.argv[0]), *sys.argv[1:]])
        os.environ["ROTA_RESUME_PROGRAM"] = hashlib.sha256(command.encode()).hexdigest()[:8]
    name = f"job-{os.environ['SLURM_JOB_ID']}-{os.environ['ROTA_RESUME_PROGRAM']}-{fit_number}"
    return Path(os.environ.get("SLURM_SUBMIT_DIR", "."), "rota-checkpoints", name).absolute()


def _choose_checkpoint(folder: Path, given: Any) -> Any:
    """The job's own checkpoint, unless the script names one that may be newer."""
    if _attempt() == 1:
        return given
    try:
        saved_in = int((folder / "latest").read_text())
    except FileNotFoundError:
        if given is None:
            print(f"rota: no earlier attempt saved {folder}, so training starts over", file=sys.stderr)
        return given
    own = folder / f"attempt-{saved_in}.ckpt"
    if given is None or saved_in == _attempt() - 1:
        return str(own)
    # The last attempt ended without its signal. A word such as "last" is no file, and has no time to compare.
    is_older = os.path.exists(given) and os.path.getmtime(given) <= own.stat().st_mtime
    return str(own) if is_older else given


class _Resume:
    """The callback. Its class gets Lightning's `Callback` as a second base once it is known which package runs."""

    package: str
    # None while the callback has nothing to do.
    folder: Path | None = None
    is_signalled = False
    last_step = 0
    next_check = 0
    checked_at = (0, 0.0)

    def __reduce__(self) -> tuple[Any, ...]:
        # The strategy "ddp_spawn" pickles callbacks, and this class can't be found by its name.
        return _new_callback, (self.package,), self.__dict__

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self.last_step = self.next_check = trainer.global_step
        self.checked_at = (trainer.global_step, time.monotonic())
        if self.folder is not None and threading.current_thread() is threading.main_thread():
            # Lightning puts the earlier handler back when the fit ends.
            signal.signal(_signal_number(), self._note_signal)

    def _note_signal(self, *_: Any) -> None:
        self.is_signalled = True

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        # Between two steps of the optimizer there are gradients that no checkpoint holds.
        has_stepped, self.last_step = trainer.global_step != self.last_step, trainer.global_step
        if has_stepped and self.folder is not None and self._must_stop(trainer):
            self._save_and_exit(trainer, self.folder)

    def on_validation_batch_end(self, trainer: Any, *_: Any) -> None:
        # Several ranks may have different numbers of these batches, and would wait for each other for ever.
        if self.is_signalled and self.folder is not None and trainer.world_size == 1:
            self._save_and_exit(trainer, self.folder)

    def _must_stop(self, trainer: Any) -> bool:
        if trainer.world_size == 1:
            return self.is_signalled
        if trainer.global_step < self.next_check:
            return False
        (step_before, time_before), now = self.checked_at, time.monotonic()
        steps_per_second = (trainer.global_step - step_before) / max(now - time_before, 1e-6)
        steps = min(int(steps_per_second * SECONDS_BETWEEN_CHECKS), MOST_STEPS_BETWEEN_CHECKS)
        # The first rank decides for all.
        is_signalled, steps = trainer.strategy.broadcast((self.is_signalled, steps))
        self.next_check = trainer.global_step + steps
        self.checked_at = (trainer.global_step, now)
        return bool(is_signalled)

    def _save_and_exit(self, trainer: Any, folder: Path) -> None:
        checkpoint = folder / f"attempt-{_attempt()}.ckpt"
        trainer.save_checkpoint(checkpoint)
        if trainer.is_global_zero:
            # Only now does the new checkpoint count, so that a save that is cut short loses nothing.
            (folder / "latest.new").write_text(str(_attempt()))
            os.replace(folder / "latest.new", folder / "latest")
            for older in set(folder.glob("attempt-*.ckpt")) - {checkpoint}:
                if older.is_dir():
                    shutil.rmtree(older)
                else:
                    older.unlink()
            print(f"\nrota: saved step {trainer.global_step} in {checkpoint}", file=sys.stderr)
        trainer.strategy.barrier()
        sys.exit(EXIT_INTERRUPTED if trainer.is_global_zero else 0)
