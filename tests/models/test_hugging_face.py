"""Hugging Face's own machinery, on the lazy device."""

import copy

import lazuli
import pytest
import torch
import transformers
from counters import count
from hub import reachable


def small_gpt2():
    config = transformers.GPT2Config(
        vocab_size=50,
        n_embd=32,
        n_layer=2,
        n_head=2,
        bos_token_id=0,
        eos_token_id=0,
        resid_pdrop=0,
        embd_pdrop=0,
        attn_pdrop=0,
    )
    return transformers.GPT2LMHeadModel(config)


def test_save_pretrained_keeps_values_and_ties(tmp_path):
    model = small_gpt2().to("lazy")
    model.lm_head.weight.data.mul_(2)
    model.save_pretrained(tmp_path)
    for device in "cpu", "lazy":
        loaded = transformers.GPT2LMHeadModel.from_pretrained(tmp_path, device_map=device)
        assert loaded.lm_head.weight is loaded.transformer.wte.weight
        assert loaded.device.type == device
        torch.testing.assert_close(
            loaded.state_dict(), model.state_dict(), check_device=False, rtol=0, atol=0
        )


def test_a_llama_gives_eagers_logits():
    config = transformers.LlamaConfig(
        vocab_size=50,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    model, tokens = transformers.LlamaForCausalLM(config), torch.randint(50, (2, 9))
    expected = model(tokens).logits
    torch.testing.assert_close(model.to("lazy")(tokens.to("lazy")).logits.cpu(), expected)


@torch.no_grad()
def test_a_decoder_without_a_cache_is_replayed():
    """It reads from its positions whether sequences are packed."""
    model = small_gpt2().eval()
    moved = copy.deepcopy(model).to("lazy")
    logits = lazuli.capture(lambda tokens: moved(tokens, use_cache=False).logits)
    for tokens in torch.randint(50, (8, 2, 9)):
        torch.testing.assert_close(logits(tokens.to("lazy")).cpu(), model(tokens).logits)
    assert count("Replayed") >= 4


@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_the_trainer_trains_evaluates_and_resumes(tmp_path, monkeypatch):
    start, data = (
        small_gpt2(),
        [{"input_ids": row, "labels": row} for row in torch.randint(50, (32, 8))],
    )

    def run(device, resume=None):
        monkeypatch.setenv("ACCELERATE_TORCH_DEVICE", device)
        options = transformers.TrainingArguments(
            tmp_path / device,
            max_steps=8,
            per_device_train_batch_size=4,
            gradient_accumulation_steps=2,
            learning_rate=1e-2,
            save_steps=4,
            gradient_checkpointing=True,
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(copy.deepcopy(start), options, train_dataset=data)
        trainer.train(resume_from_checkpoint=resume)
        assert trainer.model.device.type == device
        return trainer.evaluate(data)["eval_loss"]

    expected = run("cpu")
    assert run("lazy") == pytest.approx(expected, rel=1e-4)
    assert count("UncachedCompile") < count("CachedCompile") / 2
    assert run("lazy", tmp_path / "lazy" / "checkpoint-4") == pytest.approx(expected, rel=1e-4)


@pytest.mark.hub
def test_a_pipeline():
    name = reachable("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    texts = ["What a lovely day.", "This is dreadful, and it keeps getting worse."]
    expected, found = (
        transformers.pipeline("text-classification", name, device=device)(texts)
        for device in ("cpu", "lazy")
    )
    assert found == [pytest.approx(answer, rel=1e-4) for answer in expected]
    assert count("lazy::addmm")
