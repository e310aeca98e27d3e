"""Random weights that keep every layer's effect near the size of the hidden state."""

import torch

ROUTER_GAIN = 2.0


def spread_between(low: float, high: float, count: int) -> torch.Tensor:
    """Evenly spaced in the logarithm, and shuffled."""
    return low * (high / low) ** torch.linspace(0, 1, count)[torch.randperm(count)]


def uneven_matrix(shape: tuple[int, ...]) -> torch.Tensor:
    """Rows, groups of 32 columns and experts differ in size, so that a swapped scale shows."""
    *experts, rows, columns = shape
    group = torch.arange(columns) // 32 + torch.randint(2, ())
    matrix = torch.randn(shape) * spread_between(1, 3, rows)[:, None] * 2.5 ** (group % 2)
    if experts:
        matrix *= spread_between(1, 2, experts[0])[:, None, None]
    return matrix / (matrix.square().mean() * columns).sqrt()


def random_weight(name: str, shape: tuple[int, ...], zero_centred_norms: bool) -> torch.Tensor:
    noise = torch.randn(shape)
    if "norm" in name:
        adds_one = zero_centred_norms and "linear_attn.norm" not in name
        return 0.3 * noise + (0 if adds_one else 1)
    if name.endswith("e_score_correction_bias"):
        return 0.15 * noise
    if name.endswith("A_log"):
        return spread_between(0.003, 0.8, shape[0]).log()  # from hundreds of tokens to about one
    if name.endswith(("dt_bias", "conv1d.weight", "static_weight", "conv1d.bias")):
        return 0.5 * noise
    if name.endswith("bias"):
        return 0.15 * noise
    if ".c_" in name:  # GPT-2's linears
        return uneven_matrix(shape[::-1]).T.contiguous()
    if name.endswith(("scale", "layer_scalar", ".D")) or ".ln_" in name:
        return 1 + 0.2 * noise
    if name.endswith(".sinks"):
        return 1.5 * noise
    if name.endswith(".query"):
        return 0.5 * noise
    if name.endswith("relative_position_bias.proj"):
        return noise / shape[0] ** 0.5
    if name.endswith((".gate.weight", ".router.weight", ".router.proj.weight")):
        return ROUTER_GAIN * noise / noise.norm(dim=-1, keepdim=True)
    if (
        "embed_tokens" in name
        or "_embedding.weight" in name
        or ".wte." in name
        or ".wpe." in name
        or "lm_head" in name
    ):
        return 0.3 * shape[1] ** 0.5 * uneven_matrix(shape)
    return uneven_matrix(shape)
