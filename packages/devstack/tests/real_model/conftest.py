"""A real model behind llama.cpp's server, which must be on PATH. `make real-model` runs these."""

import json
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors
from huggingface_hub import hf_hub_download

from devstack import Assembly, Ready, process

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 512


def read_json(name):
    return json.loads(Path(hf_hub_download(MODEL, name)).read_text())


def write_gguf(path):
    """Convert the model. llama.cpp's own converter would need PyTorch."""
    config, writer = read_json("config.json"), gguf.GGUFWriter(path, "llama")
    heads = {"q": config["num_attention_heads"], "k": config["num_key_value_heads"]}
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q"])
    writer.add_head_count_kv(heads["k"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    tokenizer = read_json("tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(Path(__file__).with_name("chat.jinja").read_text())

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    stored = Path(hf_hub_download(MODEL, "model.safetensors")).read_bytes()
    for name, tensor in safetensors.deserialize(stored):
        # A bfloat16 is the upper half of a float32.
        bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
        weights = bits.view(np.float32).reshape(tensor["shape"])
        for kind, count in heads.items():
            if f".{kind}_proj." in name:  # llama.cpp rotates neighbouring rows, not two halves.
                halves = weights.reshape(count, 2, -1, weights.shape[1])
                weights = halves.swapaxes(1, 2).reshape(weights.shape)
        weights = weights.astype(np.float16) if weights.ndim == 2 else weights
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """The base URL of the server."""
    write_gguf(path := tmp_path_factory.mktemp("model") / "model.gguf")
    options = ["--model", path, "--port", "{port}", "--ctx-size", str(WINDOW), "--parallel", "1"]
    app = Assembly()
    app.add(process("http", ["llama-server", "--jinja", *options], ready=Ready.http("/health")))
    with app.assemble() as stack:
        yield f"{stack['http'].url}/v1"
    path.unlink()
