"""Converts a checkpoint for OpenVINO, into a subfolder for each form. Runs in its environment."""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nncf
import openvino
from files import read_json
from optimum.exporters.openvino import main_export
from optimum.intel import OVConfig

MODEL = "openvino_model.xml"


def compression(form: str, config: Any) -> dict[str, Any]:
    """As optimum-intel's defaults: int8 by channel; int4 in groups, with an int8 embedding."""
    options = {"mode": nncf.CompressWeightsMode(form)}
    if form.startswith("int4"):
        widths = [config["hidden_size"], config["intermediate_size"]]
        group = next(size for size in [128, 64, 32] if all(w % size == 0 for w in widths))
        options |= {"group_size": group, "ratio": 1.0}
    return options


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("forms", nargs="+", help="NNCF's modes, as int8_sym")
    arguments = parser.parse_args()
    config = read_json(arguments.checkpoint / "config.json")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=arguments.folder) as scratch:
        plain = Path(scratch) / "plain"
        main_export(
            str(arguments.checkpoint),
            plain,
            task="text-generation-with-past",
            library_name="transformers",
            convert_tokenizer=True,
            ov_config=OVConfig(dtype="fp32"),  # or else it compresses a large model by itself
        )
        for form in arguments.forms:
            partial = Path(scratch) / form
            shutil.copytree(plain, partial, ignore=shutil.ignore_patterns("openvino_model.*"))
            model = openvino.Core().read_model(plain / MODEL)
            model = nncf.compress_weights(model, **compression(form, config))
            openvino.save_model(model, partial / MODEL, compress_to_fp16=False)
            partial.rename(arguments.folder / form)


if __name__ == "__main__":
    main()
