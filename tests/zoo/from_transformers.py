"""Architectures from transformers. Each has its default configuration, with smaller numbers."""

import functools
import re

import torch
import transformers
from transformers.models.auto import modeling_auto

from zoo.specimen import BATCHES, images, specimen_of

VOCABULARY, LENGTHS, SIDE = 99, (9, 12, 19), 32

LAYERS = r"(num_|n_)?(hidden_|encoder_|decoder_)?layers?|depth"
# The first pattern that matches a whole number's name gives its value.
SMALL = {
    r"(src_|tgt_|decoder_)?vocab_size(_per_layer_input)?": VOCABULARY,
    r".*kv_shared_layers|num_nextn_predict_layers|num_mtp_layers": 0,
    r"first_k_dense_replace|num_dense_layers|n_groups?|topk_group|.*n_groups": 1,
    LAYERS: 2,
    r"num_key_value_heads|n_kv_heads|num_kv_heads": 2,
    r".*(attention_heads|n_heads?|num_heads|_value_heads|_key_heads)": 2,
    r"qk_(rope|nope)_head_dim|rotary_dim": 8,
    r".*head_dim|d_kv|d_head|.*_lora_rank|attention_head_size": 16,
    r"hidden_size|d_model|n_embd|dim|emb_dim|embed_dim|embedding_(size|dim)|.*_hidden_size": 32,
    r"word_embed_proj_dim|.*_embedding_size|hidden_size_per_layer_input|lru_width": 32,
    r".*intermediate_size.*|.*ffn_dim|d_ff|dff|n_inner|d_inner|hidden_dim|dim_ff": 48,
    r".*experts_per_tok(en)?|moe_k|moe_topk|top_k_experts": 2,
    r".*(num|n)_(local_|routed_)?experts": 4,
    r"sliding_window|window_size|attention_window": 4,
    r"max_position_embeddings|n_positions|max_target_positions": 64,
    r"(.*_)?chunk_size": 8,
    r".*state_size|.*d_state": 8,
    r"image_size": SIDE,
    r"patch_size": 8,
    r"num_conv_pos_embeddings": 8,
    r"num_conv_pos_embedding_groups": 2,
}
SHORT_LISTS = {"depths": 1, "hidden_sizes": 16, "conv_dim": 16, "num_heads": 2}
CHANCE = r".*(drop|jitter|noise|mask_(time|feature)_prob).*"

# What the patterns leave too large, or in conflict.
SPECIAL = {
    "codegen": {"n_head": 4},
    "deepseek_v2": {"num_key_value_heads": 2, "num_experts_per_tok": 2},
    "deepseek_v3": {"head_dim": 8},
    "gpt_neo": {"num_layers": 2, "attention_types": [[["global", "local"], 1]]},
    "mamba2": {"num_heads": 4, "head_dim": 16},
    "swin": {"embed_dim": 16, "depths": [2, 1], "num_heads": [2, 2], "patch_size": 4}
    | {"stage_names": None, "out_features": None, "out_indices": None},
    "wav2vec2-conformer": {"conv_depthwise_kernel_size": 7, "vocab_size": VOCABULARY},
}


def _shrunk(name, value):
    if isinstance(value, float) and re.fullmatch(CHANCE, name):
        return 0.0
    if isinstance(value, list | tuple) and name in SHORT_LISTS:
        return [SHORT_LISTS[name]] * len(value)
    if type(value) is not int or value <= 0:
        return value
    if name.endswith("token_id"):
        return value if value < VOCABULARY else 2
    return next((min(n, value) for names, n in SMALL.items() if re.fullmatch(names, name)), value)


def _config(kind):
    """Built anew from the numbers that changed, since others follow from those."""
    usual = transformers.CONFIG_MAPPING[kind]()
    changed = {
        name: small
        for name, value in usual.to_dict().items()
        if (small := _shrunk(name, value)) != value
    }
    # One layer serves, unless the layers may differ.
    if not any(
        re.search(r"layer_types|layers_block|expert|dense|sliding", name) for name in vars(usual)
    ):
        changed |= {name: 1 for name in changed if re.fullmatch(LAYERS, name)}
    return type(usual)(**changed | SPECIAL.get(kind, {}))


def _model(table, kind):
    name = getattr(modeling_auto, f"MODEL_FOR_{table}_MAPPING_NAMES")[kind]
    model = getattr(transformers, name if isinstance(name, str) else name[0])
    return model(_config(kind))


def _tokens():
    """With padding in the first sequence."""
    for batch, length in zip(BATCHES, LENGTHS, strict=True):
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[0, -2:] = 0
        yield torch.randint(4, VOCABULARY, (batch, length)), mask


def decoder(kind):
    def call(model, ids, mask):
        return model(input_ids=ids, attention_mask=mask, use_cache=False).logits

    return specimen_of(_model("CAUSAL_LM", kind), list(_tokens()), call)


def encoder(kind):
    def call(model, ids, mask):
        return model(input_ids=ids, attention_mask=mask).logits

    return specimen_of(_model("MASKED_LM", kind), list(_tokens()), call)


def translator(kind):
    def call(model, ids, mask, answer):
        return model(ids, attention_mask=mask, decoder_input_ids=answer, use_cache=False).logits

    calls = [(ids, mask, ids[:, 3:].flip(1)) for ids, mask in _tokens()]
    return specimen_of(_model("SEQ_TO_SEQ_CAUSAL_LM", kind), calls, call)


def _sides(model):
    """Many take only the size that they were built for."""
    side = getattr(model.config, "image_size", None) or SIDE
    try:
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, 2 * side, 2 * side))
    except (RuntimeError, ValueError, AssertionError):
        return side, side, side
    return 2 * side, 3 * side, 4 * side


def classifier(kind):
    model = _model("IMAGE_CLASSIFICATION", kind)
    return specimen_of(model, images(_sides(model)), lambda model, x: model(x).logits)


def recognizer(kind):
    calls = [(torch.randn(n, 350 * length),) for n, length in zip(BATCHES, LENGTHS, strict=True)]
    return specimen_of(_model("CTC", kind), calls, lambda model, x: model(x).logits)


ENCODERS = """
    albert bart bert big_bird convbert data2vec-text deberta deberta-v2 distilbert electra ernie
    eurobert mbart roberta-prelayernorm flaubert fnet ibert jina_embeddings_v3 layoutlm longformer
    megatron-bert modernbert mpnet nomic_bert nystromformer rembert roberta roformer squeezebert
    tapas xlm yoso
"""
TRANSLATORS = """
    bigbird_pegasus blenderbot fsmt led longt5 m2m_100 marian mt5 nllb-moe pegasus pegasus_x
    prophetnet switch_transformers t5 umt5
"""
DECODERS = """
    afmoe apertus bert-generation arcee aria_text bamba biogpt bitnet bloom codegen cohere cohere2
    ctrl deepseek_v2 deepseek_v3 diffllama doge ernie4_5 ernie4_5_moe exaone4 falcon falcon_mamba
    flex_olmo gemma gemma2 gemma3_text gemma3n_text gemma4_text glm glm4 glm4_moe gpt2 gpt_bigcode
    gpt_neo gpt_neox gpt_oss gptj granite granitemoe helium jamba jetmoe lfm2 llama llama4_text
    mamba mamba2 minicpm3 minimax minimax_m2 ministral3 mistral mixtral modernbert-decoder moshi mpt
    nanochat nemotron_h olmo olmo2 olmoe openai-gpt opt persimmon phi phi3 phimoe qwen2 qwen2_moe
    qwen3 qwen3_moe qwen3_next recurrent_gemma rwkv smollm3 stablelm starcoder2 trocr whisper xglm
    xlnet xlstm
"""
CLASSIFIERS = """
    beit convnext convnextv2 deit dinov2 focalnet ijepa mobilenet_v1 mobilenet_v2 mobilevit
    mobilevitv2 poolformer regnet resnet segformer swiftformer swin swinv2 vit
"""
RECOGNIZERS = "data2vec-audio hubert sew sew-d wav2vec2 wav2vec2-conformer wavlm"

MAKERS = {
    kind: functools.partial(make, kind)
    for make, kinds in {
        encoder: ENCODERS,
        translator: TRANSLATORS,
        decoder: DECODERS,
        classifier: CLASSIFIERS,
        recognizer: RECOGNIZERS,
    }.items()
    for kind in kinds.split()
}
