"""Judges the mood of some sentences with a pipeline of transformers."""

import argparse

import lazuli
import transformers

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sentences", nargs="*", default=["What a fine film!", "It was dull and long."])
options = parser.parse_args()

model = transformers.AutoModelForSequenceClassification.from_pretrained(NAME).to("lazy")
judge = transformers.pipeline("text-classification", model, tokenizer=NAME)
for sentence, found in zip(options.sentences, judge(options.sentences), strict=True):
    print(f"{found['label']} {found['score']:.3f} {sentence}")
print(f"on {model.device}")
print(lazuli.report())
