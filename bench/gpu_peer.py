"""One stream of a Llama in PyTorch: compiled layers, replayed as one CUDA graph.

It keeps every advantage: a contiguous cache of fixed length, and no work on the host between steps.
"""

import statistics
from collections.abc import Callable

import torch
from configs import Config
from torch.nn import functional

Linear = tuple[torch.Tensor, torch.Tensor | None]  # weights, and their scales if they are int8


def draw_linear(outputs: int, inputs: int, int8: bool) -> Linear:
    weights = torch.randn(outputs, inputs, dtype=torch.bfloat16) * 0.02
    if not int8:
        return weights, None
    scales = weights.abs().amax(dim=1) / 127
    return (weights / scales[:, None]).round().to(torch.int8), scales


def apply(linear: Linear, x: torch.Tensor) -> torch.Tensor:
    weights, scales = linear
    y = functional.linear(x, weights.to(x.dtype))
    return y if scales is None else y * scales


def normalize(x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, weights.shape, weights, 1e-5)


def run_layer(
    x: torch.Tensor,
    linears: list[Linear],
    norm: torch.Tensor,
    cache: list[torch.Tensor],
    turn: torch.Tensor,
    position: torch.Tensor,
) -> torch.Tensor:
    qkv, output, gate_up, down = linears
    _, cache_heads, _, size = cache[0].shape
    heads = apply(qkv, normalize(x, norm)).view(1, -1, 1, size)
    first, second = heads[:, :-cache_heads].chunk(2, -1)
    turned = torch.cat([first * turn[0] - second * turn[1], second * turn[0] + first * turn[1]], -1)
    cache[0][:, :, position] = turned[:, -cache_heads:]
    cache[1][:, :, position] = heads[:, -cache_heads:]
    mixed = functional.scaled_dot_product_attention(
        turned[:, :-cache_heads], cache[0], cache[1], enable_gqa=True
    )
    x = x + apply(output, mixed.reshape(1, -1))
    gate, up = apply(gate_up, normalize(x, norm)).chunk(2, -1)
    return x + apply(down, functional.silu(gate) * up)


def pick(x: torch.Tensor, head: Linear, norm: torch.Tensor) -> torch.Tensor:
    return apply(head, normalize(x, norm)).argmax(-1)


def replays_per_second(step: Callable[[], None]) -> float:
    for _ in range(3):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(65)]
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    gaps = [marks[i].elapsed_time(marks[i + 1]) for i in range(len(marks) - 1)]
    return float(1000 / statistics.median(gaps))


def tokens_per_second(config: Config, context: int, int8: bool) -> float:
    """With bf16 weights, or with int8 ones that have a scale for each output."""
    hidden, mlp, vocab = config["hidden_size"], config["intermediate_size"], config["vocab_size"]
    heads, cache_heads = config["num_attention_heads"], config["num_key_value_heads"]
    size = hidden // heads
    shapes = [((heads + 2 * cache_heads) * size, hidden), (hidden, hidden)]
    shapes += [(2 * mlp, hidden), (hidden, mlp)]
    # This makes a product of one row a tuned reduction, into which the widening of int8 is fused.
    options = {"coordinate_descent_tuning": True}
    layer, last = (torch.compile(f, fullgraph=True, options=options) for f in (run_layer, pick))
    with torch.device("cuda"), torch.no_grad():
        layers = [
            (
                [draw_linear(outputs, inputs, int8) for outputs, inputs in shapes],
                [torch.randn(1, cache_heads, context, size, dtype=torch.bfloat16) for _ in "kv"],
            )
            for _ in range(config["num_hidden_layers"])
        ]
        table, head = draw_linear(vocab, hidden, False)[0], draw_linear(vocab, hidden, int8)
        norm = torch.ones(hidden, dtype=torch.bfloat16)
        turn = torch.rand(2, size // 2, dtype=torch.bfloat16)
        token, position = torch.tensor([1]), torch.tensor([context - 1])

        def step() -> None:
            x = table[token]
            for linears, cache in layers:
                x = layer(x, linears, norm, cache, turn, position)
            token.copy_(last(x, head, norm))

        return replays_per_second(step)
