"""Runs both sides and the checks, in turn."""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path

from findings import CannotCompare, Finding, Json, Verdict
from machine import describe_processor, describe_versions
from model_checks import TOLERANCES, check_layers, check_logprobs
from reference import find_reference
from report import Report, essentials
from samples import TEXTS, make_prompt, usual_prompt_length
from tandem_side import trace_model, trace_text
from text_checks import check_template, check_tokens, load_stored_tokenizer, load_tokenizer

GIB = 1 << 30


def choose_tolerance(arguments: argparse.Namespace, quantization: str) -> str:
    """A quantized file is compared with its own values, unless the reference is another."""
    if arguments.tolerance:
        return str(arguments.tolerance)
    rounded = bool(quantization and arguments.reference)
    if arguments.precision == "int4" or (rounded and not re.search("[QWP]8", quantization)):
        return "4-bit"
    return "exact" if arguments.precision == "f32" and not rounded else "8-bit"


def require_memory(needs: list[int], layers: int, available: int) -> None:
    """`needs` has the bytes for each number of layers."""
    if len(needs) <= layers:
        raise CannotCompare(f"transformers' model has only {len(needs) - 1} layers")
    if needs[layers] <= available:
        return
    most = max((count for count in range(layers) if needs[count] <= available), default=0)
    raise CannotCompare(
        f"transformers needs {needs[layers] / GIB:.1f} GiB, but {available / GIB:.1f} "
        f"GiB is available. Try --layers {most}; any --precision but f32 halves the need"
    )


class Verification:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments = arguments
        self.folder = folder
        self.report = Report()
        self.trace: Json = {}
        for name in (arguments.model, arguments.reference, arguments.chat_template):
            if name and Path(name).exists():
                spellings = [name, str(Path(name).absolute()), str(Path(name).resolve())]
                self.report.private_paths += [each for each in spellings if "/" in each[1:-1]]

    def run(self) -> Report:
        packages = ["transformers", "tokenizers", "torch"]
        self.report.facts = {"versions": describe_versions(packages)}
        self.report.facts["processor"] = describe_processor()
        if self.attempt("checkpoint", self.find_checkpoint):
            self.attempt("text", self.check_text)
            self.attempt("model", self.check_model)
        return self.report

    def attempt(self, name: str, step: Callable[[], None]) -> bool:
        try:
            step()
        except CannotCompare as error:
            self.report.findings.append(Finding(name, Verdict.FAILED, str(error)))
            return False
        return True

    def find_checkpoint(self) -> None:
        arguments, facts = self.arguments, self.report.facts
        trace = trace_text(arguments, self.folder, with_weights=arguments.layers != 0)
        is_gguf = Path(trace["path"]).is_file()
        if is_gguf and trace["commit"] and arguments.layers == 0 and not arguments.reference:
            trace = trace_text(arguments, self.folder, with_weights=True)  # a header will not do
        self.trace = trace
        self.report.private_paths.append(trace["path"])
        facts["versions"] = f"tandem {trace['version']}, {facts['versions']}"
        local = "a local GGUF file" if is_gguf else "a local folder"
        facts["model"] = f"{arguments.model} at {trace['commit']}" if trace["commit"] else local
        if arguments.reference:
            is_local = Path(arguments.reference).exists()
            facts["reference"] = "another local checkpoint" if is_local else arguments.reference
        elif is_gguf:
            facts["reference"] = "the same file, of which transformers may misread some settings"
        if arguments.chat_template:
            facts["template"] = "from --chat-template, on Tandem's side"
        facts["family"] = ", stored as ".join(
            filter(None, [trace["family"], trace["quantization"]])
        )
        facts["config"] = " ".join(essentials(trace["config"]))
        facts["warnings"] = "; ".join(trace["warnings"])

    def check_text(self) -> None:
        reference = find_reference(self.arguments, self.trace)
        tokenizers = load_tokenizer(reference), load_stored_tokenizer(reference)
        with reference.attempt("tokenize"):
            self.report.findings.append(check_tokens(self.trace, *tokenizers))
            self.report.findings.append(check_template(self.trace, *tokenizers))

    def check_model(self) -> None:
        arguments, trace = self.arguments, self.trace
        if arguments.layers == 0:
            self.report.findings.append(Finding("model", Verdict.SKIPPED, "with --layers 0"))
            return
        from reference_model import ReferenceModel  # which imports torch

        config = trace["config"].get("text_config") or trace["config"]
        length = min(arguments.tokens or usual_prompt_length(config), trace["context"] - 1)
        # Both sides get Tandem's tokens, so that a tokenizer's fault does not look like a layer's.
        tokens = make_prompt([trace["texts"][name]["tokens"] for name in TEXTS], length)
        layers = min(trace["layers"], arguments.layers or trace["layers"])
        tolerance = choose_tolerance(arguments, trace["quantization"])
        self.report.facts["compared"] = (
            f"{layers} of {trace['layers']} layers on {length} tokens, at "
            f"{arguments.precision} against {'f32' if arguments.precision == 'f32' else 'bf16'}, "
            f"with the {tolerance} tolerance"
        )

        model = ReferenceModel(find_reference(arguments, trace), arguments.precision)
        if model.reference.is_gguf:
            model.require_whole_gguf(config)
        logits = 8 * length * config.get("vocab_size", 0)  # and one copy
        needs = [int(1.1 * each) + logits + GIB for each in model.bytes_by_layers()]
        require_memory(needs, layers, trace["available_memory"])
        ours = trace_model(arguments, self.folder, trace["path"], tokens, layers)
        self.report.facts["device"] = ours.device
        print("running transformers", file=sys.stderr)
        file = self.folder / "reference.f32"
        states, logprobs = model.trace(tokens, layers, ours.scored_tokens, file)
        self.report.findings += [
            check_layers(ours.states, states, TOLERANCES[tolerance]),
            check_logprobs(ours.logprobs, logprobs, TOLERANCES[tolerance]),
        ]
