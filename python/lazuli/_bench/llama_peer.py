"""llama.cpp as an engine: its bare decoding loop, on a copy of the model's own weights."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import torch
from torch import Tensor

from .cases import Case, prompt_in
from .generation import NEW_TOKENS, Replier, continuation
from .quantizing import INT4

#: It keeps keys and values in 16 bits, whatever the weights are.
TOLERANCE = 1e-2


def _blocks_of(weight: Any) -> tuple[Tensor, str]:
    """The bytes of each row, and their format: a scale of float16 before each 32 integers."""
    if tuple(weight.block_size) != (1, 32):
        raise ValueError("llama.cpp takes only weights in groups of 32")
    blocks, kind = weight.qdata.unflatten(1, (-1, 32)).view(torch.uint8), "Q8_0"
    if weight.target_dtype == INT4:
        blocks, kind = (blocks[..., :16] + 8) | (blocks[..., 16:] + 8) << 4, "Q4_0"
    return torch.cat([weight.scale.half()[..., None].view(torch.uint8), blocks], 2).flatten(1), kind


def _write_gguf(model: Any, path: Path) -> None:
    import gguf

    config = model.config
    if config.model_type != "llama" or config.rope_parameters["rope_type"] != "default":
        raise ValueError("only Llama's first architecture can be given to llama.cpp")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        kind = None
        if hasattr(weight, "qdata"):
            weight, kind = _blocks_of(weight)
        weight = weight.detach()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # It rotates neighbouring rows, where Hugging Face pairs the halves of a head.
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        theirs = names.get_name(name, try_suffixes=[".weight"])
        if weight.dim() == 2 and weight.dtype == torch.bfloat16:
            kind = "BF16"
        if kind:
            writer.add_tensor(
                theirs, weight.view(torch.uint8).numpy(), raw_dtype=gguf.GGMLQuantizationType[kind]
            )
        else:
            writer.add_tensor(theirs, (weight if weight.dim() == 2 else weight.float()).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _replier(case: Case, uses_flash_attention: bool) -> Replier:
    import llama_cpp

    with tempfile.TemporaryDirectory() as folder:
        _write_gguf(case.model, path := Path(folder, "model.gguf"))
        defaults = llama_cpp.llama_model_default_params()
        model = llama_cpp.llama_model_load_from_file(bytes(path), defaults)
    if not model:
        raise RuntimeError("llama.cpp cannot load the model")
    example = prompt_in(case.args, case.kwargs)
    options = llama_cpp.llama_context_default_params()
    options.n_threads = options.n_threads_batch = torch.get_num_threads()
    options.n_ctx = options.n_batch = example.shape[1] + NEW_TOKENS
    options.flash_attn_type = int(uses_flash_attention)
    context = llama_cpp.llama_init_from_model(model, options)
    vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def decode(tokens: list[int]) -> Any:
        ids = (llama_cpp.llama_token * len(tokens))(*tokens)
        if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, len(tokens))):
            raise RuntimeError("llama.cpp cannot decode the prompt")
        logits = llama_cpp.llama_get_logits_ith(context, -1)
        return numpy.ctypeslib.as_array(logits, (vocabulary,)).copy()

    def reply(prompt: Tensor, tick: Callable[[], None]) -> Tensor:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), True)
        pieces, logits = [*prompt.tolist(), *continuation(prompt).T[:-1].tolist()], []
        tick()
        for tokens in pieces:
            logits.append(decode(tokens))
            tick()
        return torch.from_numpy(numpy.stack(logits))

    return Replier(reply)


ENGINES: dict[str, Callable[[Case], Replier]] = {
    "llama.cpp": lambda case: _replier(case, uses_flash_attention=False),
    "llama.cpp-flash": lambda case: _replier(case, uses_flash_attention=True),
}
