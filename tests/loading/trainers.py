"""Runs on each rank for test_trainers.py, and writes down which samples each trainer was served."""

import json
import os
import sys
from collections import defaultdict
from pathlib import Path

import torch

import gridshard

BATCH = 4
TRAIN, ODD, EVAL = (gridshard.open("results/datasets/d", split) for split in ("train", "odd", "eval"))
seen = defaultdict(lambda: defaultdict(list))  # by case, then epoch


def note(case, epoch, batch):
    seen[case][epoch] += batch["index"].tolist()


def with_lightning():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self, case, **options):
            super().__init__()
            self.case, self.options = case, options
            self.layer = torch.nn.BatchNorm1d(1)  # DDP sends its buffers between the ranks

        def train_dataloader(self):
            return TRAIN.to_torch(BATCH, **self.options)

        def predict_dataloader(self):
            return EVAL.to_torch(BATCH, shuffle=False)

        def step(self, case, batch):
            note(case, self.current_epoch, batch)
            return self.layer(batch["x"].reshape(-1, 1)).mean()

        def training_step(self, batch):
            return self.step(self.case, batch)

        def validation_step(self, batch):
            loss = self.step(f"{self.case}, validation", batch)
            self.log("loss", loss, sync_dist=True, batch_size=len(batch["x"]))

        def predict_step(self, batch):
            self.step(self.case, batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def trainer(*checkpoints, **options):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        return lightning.Trainer(
            accelerator="cpu",
            devices=2,
            strategy="ddp",
            max_epochs=3,
            num_sanity_val_steps=0,
            enable_checkpointing=bool(checkpoints),
            callbacks=list(checkpoints),
            **quiet | options,
        )

    def saving(name, **when):
        return lightning.pytorch.callbacks.ModelCheckpoint(
            "saved", name + "{step}", auto_insert_metric_name=False, save_top_k=-1, **when
        )

    early = TRAIN.to_torch(BATCH), EVAL.to_torch(BATCH, shuffle=False)
    assert not torch.distributed.is_initialized()
    trainer().fit(Model("early"), *early)
    trainer(saving("epoch", every_n_epochs=1), saving("step", every_n_train_steps=2)).fit(Model("hook"))
    trainer().fit(Model("workers", num_workers=2, persistent_workers=True))
    trainer().fit(Model("odd"), ODD.to_torch(BATCH))
    trainer(saving("validated"), val_check_interval=2).fit(Model("often"), *early)
    for name in "epoch4", "step6", "step8":
        trainer().fit(Model(name), ckpt_path=f"saved/{name}.ckpt")
    trainer().fit(Model("step6, workers", num_workers=1), ckpt_path="saved/step6.ckpt")
    for name in "validated6", "validated8":
        loaders = TRAIN.to_torch(BATCH), EVAL.to_torch(BATCH, shuffle=False)
        trainer(val_check_interval=2).fit(Model(name), *loaders, ckpt_path=f"saved/{name}.ckpt")
    trainer().predict(Model("predict"))
    trainer().predict(Model("predict, given"), early[1])


def with_accelerate():
    from accelerate import Accelerator

    early = TRAIN.to_torch(BATCH)
    assert not torch.distributed.is_initialized()
    accelerator = Accelerator(cpu=True)
    loaders = {
        "early": early,
        "late": TRAIN.to_torch(BATCH),
        "workers": TRAIN.to_torch(BATCH, num_workers=2),
        "odd": ODD.to_torch(BATCH),
        "resumed": TRAIN.to_torch(BATCH, epoch=1, start=16),
    }
    for case, loader in loaders.items():
        prepared = accelerator.prepare(loader)
        for epoch in range(case == "resumed", 3):
            for batch in prepared:
                note(case, epoch, batch)
    for batch in accelerator.prepare(EVAL.to_torch(BATCH, shuffle=False)):
        note("gathered", 0, accelerator.gather_for_metrics(batch))
    for epoch in range(3):
        early.sampler.set_epoch(epoch)
        for batch in early:
            note("unprepared", epoch, batch)


if __name__ == "__main__":
    {"lightning": with_lightning, "accelerate": with_accelerate}[sys.argv[1]]()
    Path(f"{sys.argv[1]}{os.environ['RANK']}.json").write_text(json.dumps(seen))
    torch.distributed.destroy_process_group()
