import pytest
import timm
import torch
import transformers
from hub import reachable
from training import assert_as_good_as_eager, train

pytestmark = pytest.mark.hub

REVIEWS = {
    "A warm, funny film that I would happily watch again.": 1,
    "The plot made no sense and the acting was worse.": 0,
    "Wonderful.": 1,
    "Two hours of my life that I will never get back, sadly.": 0,
    "Beautifully shot, and moving from start to finish.": 1,
    "Dull, loud and far too long.": 0,
}


def text_classifier(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(reachable(name))
    batch = tokenizer(list(REVIEWS), padding=True, return_tensors="pt")
    return transformers.AutoModelForSequenceClassification.from_pretrained(name), batch


@torch.no_grad()
def test_distilbert_tells_praise_from_blame():
    model, batch = text_classifier("distilbert/distilbert-base-uncased-finetuned-sst-2-english")

    def run(model, move):
        logits = model(**{name: move(x) for name, x in batch.items()}).logits
        assert logits.argmax(1).tolist() == list(REVIEWS.values())
        return {"logits": [logits]}

    assert_as_good_as_eager(model, run)


@torch.no_grad()
def test_resnet18_gives_eagers_classes():
    model = timm.create_model(
        reachable("timm/resnet18.a1_in1k").removeprefix("timm/"), pretrained=True
    ).eval()
    images = torch.nn.functional.interpolate(torch.randn(4, 3, 14, 14), 224, mode="bicubic")
    classes = model(images).argmax(1).tolist()

    def run(model, move):
        logits = model(move(images))
        assert logits.argmax(1).tolist() == classes
        return {"logits": [logits]}

    assert_as_good_as_eager(model, run)


def test_bert_fine_tunes():
    model, batch = text_classifier("google-bert/bert-base-uncased")
    model, batch = model.to("lazy").train(), batch.to("lazy")
    labels = torch.tensor(list(REVIEWS.values()), device="lazy")
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5)

    def step(_):
        optimizer.zero_grad()
        loss = model(**batch, labels=labels).loss
        loss.backward()
        optimizer.step()
        return loss

    losses = train(step, 12)
    assert losses[-1] < 0.5 * losses[0]
    assert torch.equal(model.eval()(**batch).logits.argmax(1), labels)
