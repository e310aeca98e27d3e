"""A model for batch jobs, evaluations and notebooks."""

import itertools
import os
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar

from . import _generation
from ._client import Job, fetch, run_jobs
from ._embedding import embedding_jobs
from ._flags import spell_flags, translate_options
from ._program import find_program
from ._progress import Progress
from ._server import PrivateServer
from .errors import PromptError
from .inputs import Message, Prompt, read_conversations, read_prompts
from .outputs import EmbeddingOutput, EmbeddingRequestOutput, RequestOutput
from .sampling_params import PoolingParams, SamplingParams

_Value = TypeVar("_Value")
_Path = str | os.PathLike[str]

_DEFAULT_BATCH_SIZE = 256
_SHORT_REQUESTS_AT_ONCE = 16


class LLM:
    """Loads `model`, which is a hub id, a folder or a GGUF file, in a private server process.

    Every flag of `tandem serve` about the model is a keyword too, as `kv_cache_tokens` is for
    `--kv-cache-tokens`. `seed` gives the seeds of the prompts that have none of their own.
    """

    def __init__(
        self,
        model: _Path,
        *,
        revision: str | None = None,
        dtype: str = "auto",
        max_model_len: int | None = None,
        max_num_seqs: int | None = None,
        tensor_parallel_size: int = 1,
        pipeline_parallel_size: int = 1,
        seed: int | None = 0,
        hf_token: bool | str | None = None,
        precision: Literal["f32", "bf16", "int8", "int4", "stored"] | None = None,
        kv_cache_type: Literal["f16", "int8"] | None = None,
        device: str | None = None,
        threads: int | None = None,
        drafter: _Path | None = None,
        lora: Mapping[str, _Path] | None = None,
        **options: object,
    ) -> None:
        self._name = os.fspath(model)
        if not self._name:
            raise ValueError("model must not be empty. Give a hub id, a folder or a GGUF file")
        self._seeds = random.Random(seed)
        self._request_ids = map(str, itertools.count())
        self._spellings: dict[int, str] = {}
        options.update(
            revision=revision,
            dtype=dtype,
            max_model_len=max_model_len,
            max_num_seqs=max_num_seqs,
            tensor_parallel_size=tensor_parallel_size,
            pipeline_parallel_size=pipeline_parallel_size,
            precision=precision,
            kv_cache_type=kv_cache_type,
            device=device,
            threads=threads,
            drafter=drafter,
            lora=lora,
        )
        program = find_program()
        flags = translate_options(program, self._name, options)
        self._server = PrivateServer(
            program, spell_flags({"model_id": self._name, **flags}), hf_token
        )
        try:
            info, models = run_jobs(self._server, [fetch("/info"), fetch("/v1/models")])
        except BaseException:
            self.close()
            raise
        self._model = models["data"][0]
        self._adapters = {each["id"]: each for each in models["data"] if each.get("parent")}
        # With a few more than a batch, a place that becomes free is filled in the next step.
        batch = int(str(flags.get("max_batch_size", _DEFAULT_BATCH_SIZE)))
        self._open_choices: int = min(batch + batch // 4 + 1, info["max_concurrent_requests"])

    def generate(
        self,
        prompts: Prompt | Iterable[Prompt],
        sampling_params: SamplingParams | Sequence[SamplingParams] | None = None,
        *,
        use_tqdm: bool = True,
        lora_request: str | Sequence[str | None] | None = None,
        priority: Sequence[int] | None = None,
    ) -> list[RequestOutput]:
        """Continues each prompt. `lora_request` names adapters that `lora` has loaded."""
        self._require_task("generate")
        jobs = [_generation.tokenize_prompt(*each) for each in enumerate(read_prompts(prompts))]
        return self._complete(jobs, sampling_params, use_tqdm, lora_request, priority)

    def chat(
        self,
        messages: Iterable[Message] | Iterable[Sequence[Message]],
        sampling_params: SamplingParams | Sequence[SamplingParams] | None = None,
        use_tqdm: bool = True,
        lora_request: str | Sequence[str | None] | None = None,
        *,
        add_generation_prompt: bool = True,
        continue_final_message: bool = False,
        tools: Sequence[Mapping[str, Any]] | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
    ) -> list[RequestOutput]:
        """Replies to one conversation or many. Reasoning and tool calls stay in the text."""
        self._require_task("generate")
        shared = {
            "add_generation_prompt": add_generation_prompt,
            "continue_final_message": continue_final_message,
            "tools": tools,
            "chat_template_kwargs": chat_template_kwargs,
        }
        jobs = [
            _generation.tokenize_chat(index, {"messages": conversation, **shared})
            for index, conversation in enumerate(read_conversations(messages))
        ]
        return self._complete(jobs, sampling_params, use_tqdm, lora_request, None)

    def embed(
        self,
        prompts: Prompt | Iterable[Prompt],
        *,
        use_tqdm: bool = True,
        pooling_params: PoolingParams | Sequence[PoolingParams] | None = None,
        truncate_prompt_tokens: int | None = None,
    ) -> list[EmbeddingRequestOutput]:
        """Gives each prompt's vector. One that is too long is refused, unless it may be cut."""
        self._require_task("embed")
        inputs = read_prompts(prompts)
        given = PoolingParams() if pooling_params is None else pooling_params
        params = _one_for_each("pooling_params", given, len(inputs), PoolingParams)
        if truncate_prompt_tokens is not None:
            params = [replace(p, truncate_prompt_tokens=truncate_prompt_tokens) for p in params]
        with Progress(len(inputs), use_tqdm) as progress:
            groups = run_jobs(
                self._server,
                embedding_jobs(inputs, params),
                _SHORT_REQUESTS_AT_ONCE,
                lambda vectors: progress.add(len(vectors)),
            )
        return [
            EmbeddingRequestOutput(
                next(self._request_ids),
                EmbeddingOutput(vector),
                None if isinstance(prompt, str) else prompt,
            )
            for prompt, vector in zip(inputs, itertools.chain(*groups), strict=True)
        ]

    def get_default_sampling_params(self) -> SamplingParams:
        """Leaves the sampler's settings to the checkpoint's generation_config.json."""
        return SamplingParams(
            temperature=None,
            top_p=None,
            top_k=None,
            min_p=None,
            typical_p=None,
            presence_penalty=None,
            frequency_penalty=None,
            repetition_penalty=None,
        )

    def close(self) -> None:
        """Ends the server, and waits until its memory is free."""
        self._server.close()

    def __enter__(self) -> "LLM":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require_task(self, task: str) -> None:
        if self._model["task"] != task:
            raise ValueError(f"{self._name} cannot {task}: it is a model to {self._model['task']}")

    def _find_model(self, adapter: object) -> Any:
        if adapter is None:
            return self._model
        if not isinstance(adapter, str) or adapter not in self._adapters:
            raise ValueError(
                f"lora_request must be the name of a loaded adapter, not {adapter!r}. "
                "Load it with LLM(..., lora={NAME: PATH})"
            )
        return self._adapters[adapter]

    def _complete(
        self,
        tokenizing: Sequence[Job[_generation.Tokenized]],
        sampling_params: SamplingParams | Sequence[SamplingParams] | None,
        use_tqdm: bool,
        lora_request: str | Sequence[str | None] | None,
        priority: Sequence[int] | None,
    ) -> list[RequestOutput]:
        count = len(tokenizing)
        given = self.get_default_sampling_params() if sampling_params is None else sampling_params
        params = _one_for_each("sampling_params", given, count, SamplingParams)
        adapters = _one_for_each("lora_request", lora_request, count, object)
        priorities = _one_for_each("priority", priority, count, object)

        # Every prompt is checked before the first runs, so that a bad one wastes no work.
        prompts = run_jobs(self._server, tokenizing, _SHORT_REQUESTS_AT_ONCE)
        jobs = []
        for index, (prompt, each) in enumerate(zip(prompts, params, strict=True)):
            model = self._find_model(adapters[index])
            if not 0 < len(prompt.ids) < model["max_model_len"]:
                most = model["max_model_len"] - 1
                raise PromptError(index, f"it has {len(prompt.ids)} tokens, and 1 to {most} fit")
            body = _generation.completion_fields(index, each)
            body.update(model=model["id"], priority=priorities[index])
            if each.seed is None:
                body["seed"] = self._seeds.getrandbits(63)
            jobs.append(_generation.complete(index, next(self._request_ids), prompt, each, body))

        fewest_choices = max(1, min((each.n for each in params), default=1))
        with Progress(count, use_tqdm) as progress:
            results = run_jobs(
                self._server,
                jobs,
                self._open_choices // fewest_choices + 1,
                lambda result: progress.add(1, sum(len(o.token_ids) for o in result.outputs)),
            )
        self._spell_logprobs([r for r, p in zip(results, params, strict=True) if p.detokenize])
        return results

    def _spell_logprobs(self, results: Sequence[RequestOutput]) -> None:
        tokens = {token for token, _ in _generation.all_logprobs(results)}
        new = [token for token in tokens if token not in self._spellings]
        texts = run_jobs(self._server, map(_generation.spell_token, new), _SHORT_REQUESTS_AT_ONCE)
        self._spellings.update(zip(new, texts, strict=True))
        for token, logprob in _generation.all_logprobs(results):
            logprob.decoded_token = self._spellings[token]


def _one_for_each(name: str, given: object, count: int, kind: type[_Value]) -> list[_Value]:
    """Repeats one value for each prompt, or checks a list of them."""
    values: list[Any] = [given] * count
    if isinstance(given, Iterable) and not isinstance(given, str | Mapping):
        values = list(given)
    if len(values) != count:
        raise ValueError(f"{name} has {len(values)} entries for {count} prompts")
    for value in values:
        if not isinstance(value, kind):
            raise TypeError(f"{name} takes {kind.__name__}, not {type(value).__name__}")
    return values
