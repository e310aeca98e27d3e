"""Turns the arguments of `LLM` into flags of `tandem serve`."""

import difflib
import os
import re
import subprocess
from collections.abc import Mapping

from ._environment import without_tgi_variables
from .errors import ServerError

# vLLM's names for Tandem's flags.
RENAMED = {
    "download_dir": "huggingface_hub_cache",
    "max_logprobs": "max_top_n_tokens",
    "max_model_len": "max_total_tokens",
    "max_num_batched_tokens": "max_batch_prefill_tokens",
    "max_num_seqs": "max_batch_size",
    "pipeline_parallel_size": "pipeline",
    "quantization": "quantize",
    "tensor_parallel_size": "tensor_parallel",
}

# These tune machinery that Tandem lacks or sizes by itself, and no value of theirs changes a reply.
NEEDLESS = {
    "block_size",
    "compilation_config",
    "cpu_offload_gb",
    "disable_custom_all_reduce",
    "disable_log_stats",
    "distributed_executor_backend",
    "enable_chunked_prefill",
    "enable_lora",
    "enforce_eager",
    "gpu_memory_utilization",
    "max_lora_rank",
    "max_loras",
    "max_seq_len_to_capture",
    "swap_space",
    "trust_remote_code",
    "use_tqdm_on_load",
}

# Accepted with the values that ask for what Tandem does anyway.
USUAL_VALUES: dict[str, tuple[object, ...]] = {
    "convert": ("auto",),
    "data_parallel_size": (1,),
    "generation_config": ("auto",),
    "kv_cache_dtype": ("auto",),
    "load_format": ("auto", "safetensors", "gguf"),
    "runner": ("auto", "generate", "pooling"),
    "skip_tokenizer_init": (False,),
    "task": ("auto", "generate", "embed"),
    "tokenizer_mode": ("auto",),
}

ALTERNATIVES = {
    "hf_overrides": "rope_scaling and rope_factor stretch the context",
    "kv_cache_dtype": "kv_cache_type='int8' halves the cache",
    "speculative_config": "Use drafter and speculate",
}

# Flags that would make the server less private, give it other models or change its log.
RESERVED = {
    "allow_host",
    "api_key",
    "api_key_file",
    "cors_allow_origin",
    "graceful_termination_timeout",
    "help",
    "host",
    "hostname",
    "json_output",
    "model_id",
    "models_dir",
    "port",
    "tls_cert",
    "tls_key",
}

DTYPES = {"auto": None, "half": "float16", "float": "float32"}
REPEATED = {"lora", "mpirun_args", "served_model_name"}


def translate_options(program: str, model: str, options: Mapping[str, object]) -> dict[str, object]:
    """The options by the names of their flags, without those that ask for nothing."""
    known = _flag_names(program) - RESERVED
    translated: dict[str, object] = {}
    for name, value in options.items():
        if name == "dtype" and value is not None:
            spelled = str(value).removeprefix("torch.")
            value = DTYPES.get(spelled, spelled)
        elif name == "enable_prefix_caching":
            name, value = "no_prefix_cache", None if value is None or value else True
        elif _asks_for_nothing(name, value, model):
            continue
        flag = RENAMED.get(name, name)
        if flag not in known:
            raise _refusal(name, value, known)
        if value is None:
            continue
        if flag in translated:
            raise TypeError(f"{name} sets {flag}, which another argument has set. Give only one")
        translated[flag] = value
    return translated


def spell_flags(options: Mapping[str, object]) -> list[str]:
    """Each value is joined to its flag, so that none can be taken for a flag."""
    flags = []
    for name, value in options.items():
        if name == "lora" and isinstance(value, Mapping):
            value = [f"{adapter}={_spell(name, path)}" for adapter, path in value.items()]
        items = value if isinstance(value, list | tuple) else [value]
        texts = [_spell(name, item) for item in items]
        if texts and name not in REPEATED:
            texts = [",".join(texts)]
        flags += [f"--{name.replace('_', '-')}={text}" for text in texts]
    return flags


def _asks_for_nothing(name: str, value: object, model: str) -> bool:
    if name == "tokenizer":
        return value is None or str(value) == model
    if name in ("tensor_parallel_size", "pipeline_parallel_size"):
        return value == 1
    if name in USUAL_VALUES or name in ALTERNATIVES:
        return value is None or value in USUAL_VALUES.get(name, ())
    return name in NEEDLESS


def _spell(name: str, value: object) -> str:
    if isinstance(value, Mapping):
        raise TypeError(f"{name} takes a string or a number, as in `tandem serve --help`")
    if isinstance(value, bool):
        return str(value).lower()
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    if not text:  # the parser would take the next flag for the value
        raise ValueError(f"{name} must not be empty")
    return text


def _flag_names(program: str) -> set[str]:
    """Asks the program, so that no list here can fall behind it."""
    command = [program, "serve", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, env=without_tgi_variables())
    if shown.returncode != 0:
        raise ServerError(f"{program} does not run: {shown.stderr.strip() or shown.returncode}")
    spellings = ",".join(
        re.findall(r"^ {2,10}(?:-\w, *)?(--\S+)", shown.stdout, re.MULTILINE)
    ).split(",")
    return {flag[2:].replace("-", "_") for flag in spellings if flag.startswith("--")}


def _refusal(name: str, value: object, known: set[str]) -> Exception:
    if name in RESERVED:
        return TypeError(f"LLM takes no {name}, since its server is private. Use `tandem serve`")
    if name == "tokenizer":
        return ValueError("tokenizer is not supported: Tandem uses the model's own")
    if name in USUAL_VALUES or name in ALTERNATIVES:
        remedy = ALTERNATIVES.get(name, "Leave it out")
        return ValueError(f"{name}={value!r} is not supported. {remedy}")
    close = difflib.get_close_matches(name, [*known, *RENAMED, *NEEDLESS], n=1, cutoff=0.8)
    remedy = f"Did you mean {close[0]}?" if close else "See `tandem serve --help`"
    return TypeError(f"LLM has no argument {name}. {remedy}")
