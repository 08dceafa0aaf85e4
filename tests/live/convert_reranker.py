"""Download a BERT cross-encoder and write it as a GGUF: convert_reranker.py REPOSITORY FILE."""

import json
import sys
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

FILES = ["config.json", "vocab.txt", "model.safetensors"]
HEAD = {"pooler.dense": "cls", "classifier": "cls.output"}


def describe_tokenizer(writer, words):
    """llama.cpp marks the pieces that begin a word, where BERT marks those that go on with one."""
    is_control = [word.startswith("[") and word.endswith("]") for word in words]
    marked = [word[2:] if word.startswith("##") else f"\u2581{word}" for word in words]
    writer.add_tokenizer_model("bert")
    writer.add_token_list([words[at] if control else marked[at] for at, control in enumerate(is_control)])
    writer.add_token_types([gguf.TokenType.CONTROL if control else gguf.TokenType.NORMAL for control in is_control])
    writer.add_eos_token_id(words.index("[SEP]"))


def convert(repository, target):
    folder = Path(snapshot_download(repository, allow_patterns=FILES, local_dir=target.parent / "reranker-source"))
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target.with_suffix(".part"), "bert")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_token_type_count(config["type_vocab_size"])
    describe_tokenizer(writer, (folder / "vocab.txt").read_text("utf-8").removesuffix("\n").split("\n"))
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, values in load_file(folder / "model.safetensors").items():
        layer, _, kind = name.removeprefix("bert.").rpartition(".")
        if kind != "position_ids":
            writer.add_tensor(f"{HEAD.get(layer) or names.get_name(layer)}.{kind}", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    target.with_suffix(".part").rename(target)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
