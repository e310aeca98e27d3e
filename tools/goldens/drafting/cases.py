"""The drafting fixtures, and a golden for each pair of a target and a drafter."""

from dataclasses import dataclass

from goldens.drafting.golden import Drafter, UnsuitablePrompt, drafts_along, first_step_accuracy
from goldens.drafting.layouts import WholeModel
from goldens.drafting.medusa import Medusa
from goldens.drafting.mtp import Mtp, StreamMtp
from goldens.drafting.random_drafters import LAYOUTS, load_random_drafter, write_random_drafters
from goldens.drafting.task import task_prompt
from goldens.drafting.trained_drafters import load_drafter, write_eagle1, write_eagle3, write_medusa
from goldens.drafting.trained_targets import TRAINED_TARGETS, write_trained_target
from goldens.files import DRAFTING, FIXTURES, GOLDENS, Json, write_json
from goldens.loading import load_checkpoint, load_tensors
from goldens.mtp_layouts import mtp_from_published
from goldens.prompts import prompt_for

PROMPT_TOKENS = 280
PROMPT_ATTEMPTS = 50
MIN_ACCURACY = 0.95
WITH_MTP = ["deepseek_v3", "qwen3_5_moe", "qwen3_next", "qwen4_exp", "glm4_moe", "glm_moe_dsa"]


@dataclass
class DraftCase:
    name: str
    model: str
    drafter: str | None = None  # without one, the model's MTP layer
    is_trained: bool = True


DRAFT_CASES = [
    DraftCase("medusa_v1", "drafting/llama", "drafting/medusa_v1"),
    DraftCase("medusa_v2", "drafting/llama", "drafting/medusa_v2"),
    DraftCase("eagle1", "drafting/llama", "drafting/eagle1"),
    DraftCase("eagle3", "drafting/llama", "drafting/eagle3"),
    DraftCase("deepseek_v3", "drafting/deepseek_v3"),
    DraftCase("qwen3_5", "drafting/qwen3_5"),
    *(DraftCase(f"random_{name}", f"models/{name}", is_trained=False) for name in WITH_MTP),
    *(DraftCase(name, "drafting/llama", f"drafting/{name}", is_trained=False) for name in LAYOUTS),
    *(
        DraftCase(f"model_{name}", "drafting/llama", f"models/{name}", is_trained=False)
        for name in ("granite", "mistral", "qwen3_5", "gemma4")
    ),
]


def write_drafting_fixtures() -> None:
    for layout in TRAINED_TARGETS:
        write_trained_target(layout)
    llama = load_checkpoint(DRAFTING / "llama").requires_grad_(False)
    write_medusa(llama, version=1)
    write_medusa(llama, version=2)
    write_eagle1(llama)
    write_eagle3(llama)
    write_random_drafters()


def drafter_of(case: DraftCase) -> Drafter:
    model = load_checkpoint(FIXTURES / case.model)
    if case.name in LAYOUTS:
        return load_random_drafter(model, DRAFTING / case.name)
    if case.drafter and case.drafter.startswith("models/"):
        return WholeModel(model, load_checkpoint(FIXTURES / case.drafter))
    if case.drafter:
        return load_drafter(model, FIXTURES / case.drafter)
    kind = StreamMtp if hasattr(model.config, "hc_count") else Mtp
    return kind(model, mtp_from_published(model.config, load_tensors(FIXTURES / case.model)))


def drafts_on_a_suitable_prompt(case: DraftCase, drafter: Drafter) -> Json:
    for attempt in range(PROMPT_ATTEMPTS):
        seed = f"{case.name}/{attempt}"
        if case.model.startswith("drafting/"):
            prompt = task_prompt(seed, PROMPT_TOKENS)
        else:
            prompt = prompt_for(drafter.target, seed, PROMPT_TOKENS)
        try:
            return drafts_along(drafter, prompt)
        except UnsuitablePrompt:
            continue
    raise AssertionError(f"{case.name} has a near-tie on every prompt")


def draft_golden(case: DraftCase) -> Json:
    drafter = drafter_of(case)
    golden: Json = {"model": case.model, **({"drafter": case.drafter} if case.drafter else {})}
    golden |= drafts_on_a_suitable_prompt(case, drafter)
    if case.is_trained and not isinstance(drafter, WholeModel):
        accuracy = first_step_accuracy(drafter, golden["prompt"])
        assert isinstance(drafter, Medusa) or accuracy > MIN_ACCURACY, f"{case.name}: {accuracy}"
        golden["first_step_accuracy"] = accuracy
    return golden


def write_drafting_goldens() -> None:
    for case in DRAFT_CASES:
        print(f"drafts/{case.name}", flush=True)
        write_json(GOLDENS / "drafts" / f"{case.name}.json", draft_golden(case))
