"""What EAGLE-3 and MTP share: a decoder layer that is fed its own output to guess further."""

import math
from abc import abstractmethod

import torch
from drafter import Drafter, Json
from lessons import WINDOW, Batch, Lessons
from torch.nn.functional import linear, rms_norm, silu, smooth_l1_loss

EPSILON = 1e-6
ROPE_THETA = 10_000.0
DEPTH_WEIGHT = 0.6  # of each depth's loss, against that of the one before
STATE_WEIGHT = 2.0  # of the distance from the model's own next state, which says more than a token

Cached = list[tuple[torch.Tensor, torch.Tensor]]  # each depth's keys and values


def levelling(values: torch.Tensor) -> torch.Tensor:
    """The weights of a norm behind which no dimension of these values outweighs the others."""
    return rms_norm(values, values.shape[-1:]).square().mean(0).clamp(1e-4).rsqrt()


class LayerDrafter(Drafter):
    learning_rate = 2e-3
    layer: str
    model_type: str

    def __init__(self, lessons: Lessons, depth: int, attended_width: int) -> None:
        super().__init__(lessons, depth)
        self.head_size = 128 if self.width >= 2048 else 64 if self.width >= 256 else 16
        self.query_heads = math.ceil(self.width / self.head_size)
        sharing = max(each for each in (1, 2, 3, 4) if self.query_heads % each == 0)
        self.cache_heads = self.query_heads // sharing
        self.inner = 32 * math.ceil(self.width / 16)
        self.final_scales = lessons.usual_states[:, -1].square().mean(0).sqrt().clamp(1e-4)
        self.weights = {f"{self.layer}.post_attention_layernorm.weight": torch.ones(self.width)}
        queries, cached = self.query_heads * self.head_size, self.cache_heads * self.head_size
        for name, outputs, inputs in [
            ("self_attn.q_proj", queries, attended_width),
            ("self_attn.k_proj", cached, attended_width),
            ("self_attn.v_proj", cached, attended_width),
            ("self_attn.o_proj", self.width, queries),
            ("mlp.gate_proj", self.inner, self.width),
            ("mlp.up_proj", self.inner, self.width),
            ("mlp.down_proj", self.width, self.inner),
        ]:
            self.add_linear(f"{self.layer}.{name}", outputs, inputs)

    def add_linear(self, name: str, outputs: int, inputs: int) -> None:
        self.weights[f"{name}.weight"] = torch.randn(outputs, inputs) * 0.5 / math.sqrt(inputs)

    def project(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return linear(x, self.weights[f"{name}.weight"])

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return rms_norm(x, x.shape[-1:], self.weights[f"{name}.weight"], EPSILON)

    def heads(self, kind: str, x: torch.Tensor, first_position: int) -> torch.Tensor:
        """[reply, cache head, query head of that, row, dimension]"""
        x = self.project(f"{self.layer}.self_attn.{kind}_proj", x)
        x = x.unflatten(-1, (self.cache_heads, -1, self.head_size)).permute(0, 2, 3, 1, 4)
        if f"{self.layer}.self_attn.{kind}_norm.weight" in self.weights:
            x = self.norm(f"{self.layer}.self_attn.{kind}_norm", x)
        if kind == "v":
            return x
        steps = torch.arange(0, self.head_size, 2, device=x.device) / self.head_size
        positions = first_position + torch.arange(x.shape[-2], device=x.device)
        angles = positions[:, None] * ROPE_THETA**-steps
        cos, sin = angles.cos(), angles.sin()
        low, high = x.chunk(2, -1)
        return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)

    def attend(self, x: torch.Tensor, cached: Cached) -> torch.Tensor:
        """As in serving, a row sees the model's rows up to its start, and then its own guesses."""
        guessed = len(cached)
        queries, keys, values = (self.heads(kind, x, guessed) for kind in "qkv")
        cached.append((keys, values))
        queries = queries * self.head_size**-0.5
        rows = torch.arange(x.shape[1], device=x.device)
        back = rows[:, None] - rows
        hidden = torch.where((back >= 0) & (back + guessed < WINDOW), 0.0, -torch.inf)
        scores = [queries @ cached[0][0].mT + hidden]
        scores += [(queries * keys).sum(-1, keepdim=True) for keys, _ in cached[1:]]
        first, *own = torch.cat(scores, -1).softmax(-1).split([len(rows)] + [1] * guessed, -1)
        mixed = first @ cached[0][1]
        for weight, (_, values) in zip(own, cached[1:], strict=True):
            mixed = mixed + weight * values
        return self.project(
            f"{self.layer}.self_attn.o_proj", mixed.permute(0, 3, 1, 2, 4).flatten(2)
        )

    def block(self, residual: torch.Tensor, attended: torch.Tensor, cached: Cached) -> torch.Tensor:
        x = residual + self.attend(attended, cached)
        normed = self.norm(f"{self.layer}.post_attention_layernorm", x)
        gate, up = (
            self.project(f"{self.layer}.mlp.{kind}_proj", normed) for kind in ("gate", "up")
        )
        return x + self.project(f"{self.layer}.mlp.down_proj", silu(gate) * up)

    @abstractmethod
    def first_state(self, batch: Batch) -> torch.Tensor: ...

    @abstractmethod
    def step(self, embeddings: torch.Tensor, state: torch.Tensor, cached: Cached) -> torch.Tensor:
        """Gives what the head reads, which is fed back too."""

    def outputs(self, batch: Batch) -> list[torch.Tensor]:
        states = [self.first_state(batch)]
        cached: Cached = []
        for guessed in range(self.depth):
            states.append(self.step(batch.next_embeddings.roll(-guessed, 1), states[-1], cached))
        return states[1:]

    def loss(self, batch: Batch) -> torch.Tensor:
        scales = self.final_scales.to(batch.states.device)
        total = torch.zeros((), device=scales.device)
        for depth, outputs in enumerate(self.outputs(batch), 1):
            wanted = batch.in_reply[:, depth:]
            errors = (outputs[:, : wanted.shape[1]] - batch.states[:, depth:, -1])[wanted] / scales
            distance = smooth_l1_loss(errors, torch.zeros_like(errors), reduction="sum") / max(
                1, errors.numel()
            )
            total = total + DEPTH_WEIGHT ** (depth - 1) * (
                self.lessons.loss(outputs, batch, depth) + STATE_WEIGHT * distance
            )
        return total

    def library_config(self, algorithm: str, model: str) -> Json:
        """The keys that the speculators library has for every drafter."""
        greedy = {"proposal_type": "greedy", "speculative_tokens": self.depth}
        return {
            "speculators_model_type": algorithm,
            "speculators_config": {
                "algorithm": algorithm,
                "default_proposal_method": "greedy",
                "proposal_methods": [greedy],
                "verifier": {"name_or_path": model, "architectures": []},
            },
            "transformer_layer_config": {
                "model_type": self.model_type,
                "vocab_size": self.lessons.recording.vocab_size,
                "hidden_size": self.width,
                "intermediate_size": self.inner,
                "hidden_act": "silu",
                "num_hidden_layers": 1,
                "num_attention_heads": self.query_heads,
                "num_key_value_heads": self.cache_heads,
                "head_dim": self.head_size,
                "rms_norm_eps": EPSILON,
                "rope_theta": ROPE_THETA,
                "max_position_embeddings": 1 << 17,
                "layer_types": ["sliding_attention"],
                "use_sliding_window": True,
                "sliding_window": WINDOW,
            },
        }
