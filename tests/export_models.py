"""Models for the tests of exporting, each with example inputs. The transformers are small."""

import torch
import torchvision
import transformers


def tokens(batch, length):
    """Token numbers, and a mask that pads the first row."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, length // 2 + 1 :] = 0
    return torch.randint(500, (batch, length)), mask


def bert():
    config = transformers.BertConfig(
        vocab_size=500,
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=128,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )
    return transformers.BertForSequenceClassification(config).eval(), tokens(2, 12)


def gpt2():
    config = transformers.GPT2Config(
        vocab_size=500,
        n_embd=64,
        n_layer=2,
        n_head=4,
        use_cache=False,
        bos_token_id=0,
        eos_token_id=0,
    )
    return transformers.GPT2LMHeadModel(config).eval(), tokens(1, 12)[:1]


def resnet18():
    return torchvision.models.resnet18(num_classes=10).eval(), (torch.randn(4, 3, 64, 64),)


MODELS = {"bert": bert, "gpt2": gpt2, "resnet18": resnet18}


def logits_of(model, inputs):
    output = model(*inputs)
    return getattr(output, "logits", output)


def assert_near(actual, expected, error=1e-4):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert (actual - expected).norm() <= error * expected.norm()
