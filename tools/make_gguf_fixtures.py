"""Remakes tests/fixtures/gguf with llama.cpp's converter and tokenizer, and the gguf package.

It needs tools/requirements-goldens.txt, sentencepiece, llama.cpp's source, and llama.cpp on PATH.
"""

import argparse
import sys
from pathlib import Path

PARTS = ["models", "types", "tokenizers"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="llama.cpp's source folder")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--families", nargs="+", help="among the models [all]")
    arguments = parser.parse_args()
    # The converter needs the gguf package that it came with, so this precedes the imports.
    sys.path[:0] = [str(arguments.source), str(arguments.source / "gguf-py")]
    from goldens.gguf_files import models, tensor_types, vocabularies

    if "models" in arguments.only:
        models.write_models(arguments.source, arguments.families)
    if "types" in arguments.only:
        tensor_types.write_types()
    if "tokenizers" in arguments.only:
        vocabularies.write_vocabularies()


if __name__ == "__main__":
    main()
