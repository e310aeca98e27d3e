"""The environment of the private server."""

import os

# `tandem serve` reads these, as TGI does. In a user's shell they are meant for something else.
TGI_VARIABLES = frozenset(
    """
    API_KEY ATTENTION COMPUTE_TYPE CORS_ALLOW_ORIGIN CUDA_GRAPHS CUDA_MEMORY_FRACTION
    DISABLE_CUSTOM_KERNELS DISABLE_GRAMMAR_SUPPORT DTYPE ENABLE_PREFILL_LOGPROBS
    GRACEFUL_TERMINATION_TIMEOUT HOSTNAME JSON_OUTPUT KV_CACHE_DTYPE LORA_ADAPTERS
    MAX_BATCH_PREFILL_TOKENS MAX_BATCH_SIZE MAX_BATCH_TOTAL_TOKENS MAX_BEST_OF
    MAX_CLIENT_BATCH_SIZE MAX_CONCURRENT_REQUESTS MAX_INPUT_LENGTH MAX_INPUT_TOKENS
    MAX_STOP_SEQUENCES MAX_TOP_N_TOKENS MAX_TOTAL_TOKENS MAX_WAITING_TOKENS MODEL_ID NUM_SHARD
    OTLP_ENDPOINT PAYLOAD_LIMIT PORT PREFILL_CHUNKING PREFIX_CACHING PROMETHEUS_PORT QUANTIZE
    REVISION ROPE_FACTOR ROPE_SCALING SHARDED SPECULATE TGI_WIGGLE_ROOM TOKENIZER_CONFIG_PATH
    TRUST_REMOTE_CODE USAGE_STATS VALIDATION_WORKERS WAITING_SERVED_RATIO WATERMARK_DELTA
    WATERMARK_GAMMA WEIGHTS_CACHE_OVERRIDE
    """.split()  # noqa: SIM905
)


def without_tgi_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in TGI_VARIABLES}


def server_environment(api_key: str, hf_token: bool | str | None) -> dict[str, str]:
    """Secrets go here, since every user of the machine can read a command line."""
    environment = without_tgi_variables()
    environment["TANDEM_API_KEY"] = api_key
    if isinstance(hf_token, str):
        environment["HF_TOKEN"] = hf_token
    elif hf_token is False:
        environment.update(HF_TOKEN="", HUGGING_FACE_HUB_TOKEN="", HF_TOKEN_PATH=os.devnull)
    return environment
