"""Fine-tunes BERT on a few reviews, in a plain loop or with Hugging Face's Trainer."""

import argparse
import os
import tempfile

import lazuli  # noqa: F401
import torch
import transformers

REVIEWS = {
    "A warm, funny film that I would happily watch again.": 1,
    "The plot made no sense and the acting was worse.": 0,
    "Beautifully shot, and moving from start to finish.": 1,
    "Dull, loud and far too long.": 0,
}


def train_in_a_loop(model: torch.nn.Module, batch: dict[str, torch.Tensor], steps: int) -> None:
    optimizer = torch.optim.AdamW(model.to("lazy").parameters(), 5e-5)
    for step in range(steps):
        optimizer.zero_grad()
        loss = model(**{name: x.to("lazy") for name, x in batch.items()}).loss
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3f}")


def train_with_trainer(model: torch.nn.Module, batch: dict[str, torch.Tensor], steps: int) -> None:
    os.environ["ACCELERATE_TORCH_DEVICE"] = "lazy"
    rows = [{name: x[i] for name, x in batch.items()} for i in range(len(REVIEWS))]
    with tempfile.TemporaryDirectory() as folder:
        settings = transformers.TrainingArguments(
            folder,
            max_steps=steps,
            logging_steps=1,
            save_strategy="no",
            dataloader_pin_memory=False,
        )
        transformers.Trainer(model, settings, train_dataset=rows).train()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="google-bert/bert-base-uncased")
parser.add_argument("--steps", type=int, default=12)
parser.add_argument("--trainer", action="store_true")
options = parser.parse_args()

torch.manual_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
model = transformers.AutoModelForSequenceClassification.from_pretrained(options.model).train()
texts = tokenizer(list(REVIEWS), padding=True, return_tensors="pt")
train = train_with_trainer if options.trainer else train_in_a_loop
train(model, {**texts, "labels": torch.tensor(list(REVIEWS.values()))}, options.steps)

guesses = model.eval()(**texts.to("lazy")).logits.argmax(1).tolist()
for review, guess in zip(REVIEWS, guesses, strict=True):
    print("praise" if guess else "blame ", review)
