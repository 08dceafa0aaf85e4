"""Download a Whisper model and write it in whisper.cpp's format: convert_whisper.py REPOSITORY FILE."""

import json
import struct
import sys
from pathlib import Path

import numpy
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

FILES = ["config.json", "preprocessor_config.json", "vocab.json", "model.safetensors"]
SIZES = (
    *("vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"),
)
# From Transformers' names to OpenAI's, in this order.
RENAMES = {
    "model.": "",
    "layers.": "blocks.",
    "coder.layer_norm": "coder.ln",
    "encoder.ln": "encoder.ln_post",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "final_layer_norm": "mlp_ln",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def integers(*values):
    return struct.pack(f"<{len(values)}i", *values)


def vocabulary(ids):
    """GPT-2's vocabulary spells each byte that does not print as a character from U+0100 on."""
    hidden = [byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()]
    as_bytes = {256 + place: byte for place, byte in enumerate(hidden)}
    tokens = [token.translate(as_bytes).encode("latin-1") for token in sorted(ids, key=ids.get)]
    return integers(len(tokens)) + b"".join(integers(len(token)) + token for token in tokens)


def tensor(name, values):
    for old, new in RENAMES.items():
        name = name.replace(old, new)
    is_half = values.ndim > 1 and "positional" not in name
    shape = (*values.shape, 1) if "conv" in name and values.ndim == 1 else values.shape
    head = integers(len(shape), len(name), is_half, *reversed(shape))
    return head + name.encode() + values.astype("<f2" if is_half else "<f4").tobytes()


def convert(repository, target):
    folder = Path(snapshot_download(repository, allow_patterns=FILES, local_dir=target.parent / "whisper-source"))
    config, preprocessor, ids = (json.loads((folder / name).read_bytes()) for name in FILES[:3])
    filters = numpy.array(preprocessor["mel_filters"], "<f4")
    pieces = [b"lmgg", integers(*map(config.get, SIZES), 1, *filters.shape), filters.tobytes(), vocabulary(ids)]
    pieces += [tensor(*each) for each in load_file(folder / FILES[3]).items()]
    target.with_suffix(".part").write_bytes(b"".join(pieces))
    target.with_suffix(".part").rename(target)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
