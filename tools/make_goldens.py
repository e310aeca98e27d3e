"""Remakes the tiny checkpoints and adapters in tests/fixtures, and what transformers computes.

Run it with `make goldens`. The shapes are awkward on purpose: few of them fill a panel, a group or
a vector. Prompts reach past the windows, the original context and two spans of attention.
"""

import argparse

import torch
from goldens.adapters import LORA_ADAPTERS, write_adapter
from goldens.case import Case, golden_of
from goldens.dense_models import DENSE_MODELS, write_dense_model
from goldens.drafting.cases import write_drafting_fixtures, write_drafting_goldens
from goldens.expert_models import EXPERT_MODELS
from goldens.files import GOLDENS, MODELS, write_json
from goldens.gpt2_model import GPT2
from goldens.hybrid_models import HYBRID_MODELS
from goldens.layouts import write_random_checkpoint
from goldens.mtp_layouts import has_mtp
from goldens.real_model import real_golden
from goldens.sparse_models import SPARSE_MODELS
from goldens.variants import VARIANTS, adapter_case
from goldens.windowed_models import WINDOWED_MODELS
from transformers.utils import logging

LAYOUTS = [*EXPERT_MODELS, *HYBRID_MODELS, *WINDOWED_MODELS, *SPARSE_MODELS, GPT2]
NAMES = [each.name for each in DENSE_MODELS] + [each.name for each in LAYOUTS]


def remake_models(names: list[str]) -> None:
    """With their adapters, and the goldens of every case that uses them."""
    for dense in DENSE_MODELS:
        if dense.name in names:
            write_dense_model(dense, MODELS / dense.name)
    for layout in LAYOUTS:
        if layout.name in names:
            write_random_checkpoint(layout, MODELS / layout.name)
    cases = [Case(name, name) for name in names]
    for adapter in LORA_ADAPTERS:
        if adapter.model in names:
            write_adapter(adapter)
            cases.append(adapter_case(adapter))
    for case in cases + [variant for variant in VARIANTS if variant.model in names]:
        print(case.name, flush=True)
        write_json(GOLDENS / f"{case.name}.json", golden_of(case))


def remake_models_with_mtp() -> None:
    for layout in LAYOUTS:
        if layout.mtp or has_mtp(layout.text_config):
            write_random_checkpoint(layout, MODELS / layout.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--tiny-only", action="store_true", help="skip the model to download")
    part.add_argument(
        "--drafting-only", action="store_true", help="only drafters, their targets and goldens"
    )
    part.add_argument("--models", nargs="+", choices=NAMES, help="only these, and their goldens")
    arguments = parser.parse_args()
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # loading reports the tensors that are unused on purpose
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)  # so that sums do not depend on the number of cores

    if arguments.models:
        remake_models(arguments.models)
        return
    if arguments.drafting_only:
        remake_models_with_mtp()
    else:
        remake_models(NAMES)
    write_drafting_fixtures()
    write_drafting_goldens()
    if not (arguments.tiny_only or arguments.drafting_only):
        write_json(GOLDENS / "smollm2.json", real_golden())


if __name__ == "__main__":
    main()
