"""The loader under Lightning, and under Hugging Face's Trainer."""

import lightning
import numpy as np
import pytest
import tiny_models
import torch
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint
from pictures import write, write_photos

import synth
from synth.trainer import Trainer

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return synth.split(write_photos(tmp_path_factory.mktemp("photos"), each=8, mixed=True), test=0.25)


def load(photos, **options):
    options = {"transform": [{"name": "crop", "size": 16}, "cutmix"], "workers": 0, "device": "cpu"} | options
    return synth.loader(photos, 5, **options)


class Watching(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.level, self.seen = torch.nn.Parameter(torch.zeros(())), []

    def training_step(self, batch):
        self.seen.append(batch["image"].numpy().tobytes())
        return self.level * batch["weight"].mean()

    def validation_step(self, batch):
        self.log("level", self.level, batch_size=1)

    def predict_step(self, batch):
        return batch["id"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.parametrize(
    ("saving", "validated", "step"),
    [
        ({}, False, 8),
        ({"every_n_train_steps": 2}, False, 6),
        ({"every_n_train_steps": 2}, True, 4),
    ],
)
def test_a_resumed_lightning_run_gets_the_batches_of_an_unbroken_one(
    photos, tmp_path, saving, validated, step
):
    def fit(checkpoint=None):
        saver = ModelCheckpoint(tmp_path / str(bool(checkpoint)), "{step}", save_top_k=-1, **saving)
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer, module = (
            lightning.Trainer(accelerator="cpu", max_epochs=4, callbacks=saver, **quiet),
            Watching(),
        )
        trainer.fit(
            module, load(photos), load(photos, split="test") if validated else None, ckpt_path=checkpoint
        )
        assert sum(map(len, trainer.predict(module, load(photos, split="test")))) == 6
        return module.seen

    whole = fit()
    assert len({*whole}) == 16
    assert fit(tmp_path / "False" / f"step={step}.ckpt") == whole[step:]


def test_fabric_keeps_a_restored_epoch(photos):
    first, restored = load(photos), load(photos)
    list(first)
    restored.load_state_dict(first.state_dict())
    wrapped = lightning.Fabric(accelerator="cpu").setup_dataloaders(restored)
    assert [batch["id"] for batch in wrapped] == [batch["id"] for batch in first]


def arguments(folder, **options):
    quiet = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "logging_strategy": "no"}
    return transformers.TrainingArguments(folder, **quiet, **{"save_strategy": "no"} | options)


def classifier(folder, classes):
    tiny_models.resnet(folder, classes)
    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    return {"model": model, "processing_class": transformers.AutoImageProcessor.from_pretrained(folder)}


def test_a_resumed_trainer_ends_with_the_same_weights(photos, tmp_path):
    def train(checkpoint=None):
        args = arguments(tmp_path / "run", num_train_epochs=3, save_strategy="steps", save_steps=6)
        trainer = Trainer(
            args=args, train_dataset=load(photos), **classifier(tmp_path, ["cat", "dog", "owl"])
        )
        assert trainer.train(checkpoint).global_step == 12
        return torch.nn.utils.parameters_to_vector(trainer.model.parameters())

    assert torch.equal(train(), train(str(tmp_path / "run" / "checkpoint-6")))


def test_the_trainer_numbers_classes_as_the_model_does(photos, tmp_path):
    classes = ["owl", "cat", "dog"]
    parts = classifier(tmp_path, classes) | {
        "args": arguments(tmp_path, max_steps=1, per_device_eval_batch_size=4)
    }
    trainer = Trainer(train_dataset=photos, eval_dataset=photos, **parts)
    trainer.train()
    predicted = trainer.predict(photos)
    assert [classes[n] for n in predicted.label_ids] == [s["label"] for s in photos if s["split"] == "test"]
    assert predicted.predictions.shape == (6, 3) and trainer.evaluate()["eval_loss"] > 0
    with pytest.raises(synth.SynthError, match="classes are owl, cat, dog"):
        Trainer(train_dataset=load(photos), **parts).train()


def test_the_trainer_follows_weights(tmp_path):
    rows = "".join(f"a {'a ' * i}worda,{'no,1' if i % 4 else 'yes,30'}\n" for i in range(8))
    notes = synth.open(write(tmp_path / "notes.csv", "text,label,weight\n" + rows))
    tiny_models.bert(tmp_path / "bert", "BertForSequenceClassification")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "bert")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "bert")
    args = arguments(tmp_path, max_steps=4, learning_rate=0.01)
    loader = synth.loader(notes, workers=0)
    trainer = Trainer(model, args, train_dataset=loader, processing_class=tokenizer)
    trainer.train()
    assert (trainer.predict(loader).predictions.argmax(1) == 1).all()
    with pytest.raises(synth.SynthError, match="no held-out rows"):
        trainer.evaluate(notes)


def test_the_trainer_resamples_audio_for_the_model(recordings, tmp_path):
    folder = tiny_models.audio_classifier(tmp_path / "model", 8000)
    model = transformers.AutoModelForAudioClassification.from_pretrained(folder)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(folder)
    trainer = Trainer(model, arguments(tmp_path, max_steps=1), None, synth.open(recordings), None, extractor)
    assert np.isfinite(trainer.train().training_loss)
