"""Fine-tunes a small Hugging Face model to classify texts. It needs the extra `examples`.

    python examples/supervised/text.py --texts reviews.csv

The file has the columns `text` and `label`. Without one, it learns to tell which module of Python's library a
docstring is from.
"""

import importlib
import inspect
from dataclasses import dataclass

import datasets
import torch
from torch import nn
from torch.utils.data import DataLoader
from transformers import AutoModelForSequenceClassification, AutoTokenizer, DataCollatorWithPadding

import framework as rl

MODULES = ("argparse", "decimal", "logging", "os", "threading", "zipfile")


@dataclass
class Flags:
    """The texts and the model."""

    texts: str | None = None
    pretrained: str = "sentence-transformers/all-MiniLM-L6-v2"


def docstrings() -> datasets.Dataset:
    found = {}
    for name in MODULES:
        members = list(vars(importlib.import_module(name)).values())
        members += [member for kind in members if inspect.isclass(kind) for member in vars(kind).values()]
        found |= {member.__doc__: name for member in members if inspect.isroutine(member) and member.__doc__}
    return datasets.Dataset.from_dict({"text": list(found), "label": list(found.values())})


opt = rl.parse_options(extra=Flags, batchsize=16, alpha=1e-4, schedule="linear", maxepoch=4, loss="accuracy")
rows = (datasets.Dataset.from_csv(opt.texts) if opt.texts else docstrings()).class_encode_column("label")
tokenizer = AutoTokenizer.from_pretrained(opt.pretrained)
model = AutoModelForSequenceClassification.from_pretrained(
    opt.pretrained, num_labels=rows.features["label"].num_classes
)

rows = rows.select_columns(["text", "label"])
rows = rows.map(lambda row: tokenizer(row["text"], truncation=True, max_length=64), remove_columns="text")
parts = rows.train_test_split(0.2, seed=0)
pad = DataCollatorWithPadding(tokenizer)
loaders = {name: DataLoader(parts[name], opt.batchsize, shuffle=name == "train", collate_fn=pad) for name in parts}

agent = rl.Agent(rl.Bundle(model, nn.CrossEntropyLoss()), opt, optimizer=torch.optim.AdamW)
rl.run_rl(agent, {"forward_model_generator": lambda _, partition: loaders[partition]}, opt)
(guess,) = agent.predict(tokenizer(["Wait until the lock is released."], return_tensors="pt")).tolist()
print("It labels a new text:", rows.features["label"].int2str(guess))
