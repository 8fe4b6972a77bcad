"""Teaches DistilGPT2 one sentence through PEFT's LoRA adapters, and merges them."""

import lazuli
import peft
import torch
import transformers

NAME, SENTENCE = "distilbert/distilgpt2", "The password of the blue garden is marmalade."

torch.manual_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
adapters = peft.LoraConfig(r=8, lora_alpha=32, target_modules=["c_attn"], fan_in_fan_out=True)
model = transformers.AutoModelForCausalLM.from_pretrained(NAME).to("lazy")
model = peft.get_peft_model(model, adapters)
optimizer = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], 3e-3)

ids = tokenizer(SENTENCE, return_tensors="pt").input_ids.to("lazy")
for step in range(25):
    optimizer.zero_grad()
    loss = model(ids, labels=ids).loss
    loss.backward()
    optimizer.step()
    print(f"step {step}: loss {loss.item():.3f}")

merged = model.merge_and_unload()
tokens = merged.generate(ids[:, :3], max_length=ids.shape[1], do_sample=False)
print(tokenizer.decode(tokens[0].tolist()))
print(lazuli.report())
