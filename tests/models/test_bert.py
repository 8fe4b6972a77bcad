import copy

import pytest
import torch
import transformers
from counters import count
from training import assert_as_good_as_eager, train

NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
SMALL = {
    "vocab_size": 100,
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 128,
}


def bert(**config):
    return transformers.BertForSequenceClassification(transformers.BertConfig(**config))


def padded_batch(seed, size=4, length=32):
    """The label says which half of the vocabulary the tokens come from."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(2, (size,), generator=generator)
    tokens = torch.randint(1, 50, (size, length), generator=generator) + 50 * labels[:, None]
    mask = torch.arange(length) < torch.randint(4, length, (size, 1), generator=generator)
    return {"input_ids": tokens * mask, "attention_mask": mask.long(), "labels": labels}


def trainer(model, move, rate, steps, size=4):
    optimizer = torch.optim.AdamW(model.parameters(), rate)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 2, steps)

    def step(index):
        optimizer.zero_grad()
        loss = model(**{name: move(x) for name, x in padded_batch(index, size).items()}).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        return loss

    return step


def test_bert_base_infers_and_differentiates():
    def run(model, move):
        batch = {name: move(x) for name, x in padded_batch(0).items()}
        with torch.no_grad():
            inferred = model.eval()(**batch).logits.cpu()
        output = model.train()(**batch)
        output.loss.backward()
        gradients = [weight.grad for weight in model.parameters()]
        return {"inferred": [inferred], "logits": [output.logits], "gradients": gradients}

    assert_as_good_as_eager(bert(**NO_DROPOUT), run)


@pytest.mark.slow
def test_bert_base_trains():
    def run(model, move):
        losses = train(trainer(model, move, 2e-5, 6, size=2), 6)
        return {"losses": [losses], "classifier": model.classifier.parameters()}

    assert_as_good_as_eager(bert(**NO_DROPOUT), run)


def test_with_dropout_the_loss_falls_as_in_eager():
    model, curves = bert(**SMALL), {}
    for device in "cpu", "lazy":
        step = trainer(
            copy.deepcopy(model).to(device),
            lambda x, device=device: x.to(device),
            1e-3,
            80,
            size=16,
        )
        curves[device] = train(step, 80).view(4, 20).mean(1)
    assert curves["lazy"][-1] < 0.2 * curves["lazy"][0]
    torch.testing.assert_close(curves["lazy"], curves["cpu"], rtol=0, atol=0.1)


@pytest.mark.parametrize("trains", [False, True])
def test_random_lengths_stop_compiling(trains):
    reference = bert(**SMALL, **NO_DROPOUT).train(trains)
    model, kernels = copy.deepcopy(reference).to("lazy"), []
    for seed, length in enumerate(torch.randint(5, 200, (100,)).tolist()):
        results = []
        for net in reference, model:
            net.zero_grad()
            with torch.set_grad_enabled(trains):
                output = net(
                    **{name: x.to(net.device) for name, x in padded_batch(seed, 4, length).items()}
                )
            if trains:
                output.loss.backward()
            results.append([output.logits, *(x.grad for x in net.parameters() if trains)])
        torch.testing.assert_close(results[1], results[0], check_device=False)
        kernels.append(count("KernelCompile"))
    assert kernels[9] == kernels[-1]
