"""The report. It is meant to be published, so it has no paths and no secrets."""

import json
import os
import re
import textwrap
from dataclasses import dataclass, field

from findings import Finding, Json, Verdict

NAMED_KEYS = {"model_type", "architectures", "hidden_act", "hidden_activation", "dtype"}
NAMED_KEYS |= {"torch_dtype", "rope_type", "type", "scoring_func", "topk_method", "quant_method"}
DULL_KEY = re.compile(r"dropout|pdrop|initializer|_token_id|use_cache|aux_loss|pretraining")
SECTIONS = {"text_config", "rope_parameters", "rope_scaling", "quantization_config"}
SECTIONS |= {"full_attention", "sliding_attention"}
CONCLUSIONS = {
    Verdict.AGREES: "Tandem agrees with transformers.",
    Verdict.DIFFERS: "Tandem DIFFERS from transformers.",
    Verdict.FAILED: "The comparison is incomplete.",
}


def essentials(config: Json) -> list[str]:
    """Numbers and switches. Other text may be private, as _name_or_path is."""
    found = []
    for key, value in config.items():
        if isinstance(value, dict) and key in SECTIONS:
            found += [
                each if key == "text_config" else f"{key}.{each}" for each in essentials(value)
            ]
        elif (isinstance(value, int | float) and not DULL_KEY.search(key)) or key in NAMED_KEYS:
            found.append(f"{key}={json.dumps(value, separators=(',', ':'))}")
    return found


def without_secrets(line: str, private_paths: list[str]) -> str:
    for path in sorted(private_paths, key=len, reverse=True):
        line = line.replace(path, "[model]")
    for name, value in os.environ.items():
        if len(value) >= 8 and re.search(r"TOKEN$|KEY$|SECRET|PASSWORD", name):
            line = line.replace(value, "[secret]")
    line = re.sub(r"\bhf_[A-Za-z0-9]{20,}", "[secret]", line)
    line = re.sub(r"\b\w+://[^\s'\"]+", "[address]", line)
    return re.sub(r"(?<![\w\]<|\[])[~.]*(/[^\s/'\":,]+){2,}/?", "[path]", line)


def printable(line: str) -> str:
    """A model's text can then neither steer the terminal nor close the code block."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line).replace("```", "'''")


@dataclass
class Report:
    facts: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    private_paths: list[str] = field(default_factory=list)

    def verdict(self) -> Verdict:
        found = {each.verdict for each in self.findings}
        worst = (each for each in (Verdict.DIFFERS, Verdict.FAILED) if each in found)
        return next(worst, Verdict.AGREES)

    def text(self) -> str:
        lines = []
        for name, fact in self.facts.items():
            lines += self.hang(f"{name:<11}", fact)
        lines.append("")
        for finding in self.findings:
            lines += self.hang(f"{finding.check:<11}{finding.verdict.value:<9}", finding.summary)
            lines += [" " * 11 + self.clean(line) for line in finding.details]
        return "\n".join(["```", *lines, "", CONCLUSIONS[self.verdict()], "```"])

    def clean(self, line: str) -> str:
        return printable(without_secrets(line.rstrip(), self.private_paths))

    def hang(self, head: str, text: str) -> list[str]:
        return textwrap.wrap(
            self.clean(text),
            100,
            initial_indent=head,
            subsequent_indent=" " * len(head),
            break_on_hyphens=False,
        )
