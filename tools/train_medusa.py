"""Trains Medusa heads for a model on its own replies. Serve them with `--drafter OUT_FOLDER`."""

import argparse
import os
from pathlib import Path

# Threads that spin waste shared cores. OpenMP reads this once, when torch is imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

import torch
from medusa.checkpoint import write_checkpoint
from medusa.prompts import compose
from medusa.replies import Generator, Reply, token_count
from medusa.states import load_model, states_of
from medusa.training import Trainer, accuracy, frequent_tokens

TANDEM = Path(__file__).resolve().parent.parent / "build/tandem"
HOLD_OUT_ONE_IN = 20


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face id or a folder")
    parser.add_argument("out", metavar="OUT_FOLDER", type=Path, help="keeps heads and replies")
    parser.add_argument("--tandem", type=Path, default=TANDEM, help="the program [build/tandem]")
    parser.add_argument("--prompts", type=Path, help="a file with one on each line [composed]")
    for flag, default, meaning in [
        ("--tokens", 220_000, "to generate and learn from"),
        ("--reply-tokens", 192, "the most in one reply"),
        ("--heads", 3, "each drafts one token further"),
        ("--blocks", 3, "residual ones in each head"),
        ("--epochs", 3, "for each head"),
    ]:
        parser.add_argument(flag, type=positive, default=default, help=f"{meaning} [{default}]")
    arguments = parser.parse_args()
    for path in [arguments.tandem, arguments.prompts]:
        if path and not path.is_file():
            parser.error(f"{path} is not a file")
    if Path(arguments.model).is_dir():
        # The heads' config names the model, and is read from other working folders.
        arguments.model = str(Path(arguments.model).resolve())
    if str(arguments.out.resolve()) == arguments.model:
        parser.error("OUT_FOLDER is the model's folder, whose config.json would be overwritten")
    return arguments


def read_prompts(path: Path) -> list[str]:
    return list(dict.fromkeys(line for line in path.read_text().splitlines() if line.strip()))


def train(arguments: argparse.Namespace, seen: list[Reply], held_out: list[Reply]) -> None:
    torch.manual_seed(0)
    model = load_model(arguments.model)
    states, test_states = states_of(model, seen), states_of(model, held_out)
    vocabulary = frequent_tokens(states.tokens, model.get_output_embeddings().weight)
    print(f"drafting from {len(vocabulary.ids)} frequent tokens", flush=True)
    trainer = Trainer(states, vocabulary)
    heads = []
    for index in range(arguments.heads):
        heads.append(trainer.train(index + 1, arguments.blocks, arguments.epochs))
        top_1, top_3 = accuracy(heads[-1], index + 1, test_states, vocabulary)
        print(f"head {index}, held out: top-1 {top_1:.1%}, top-3 {top_3:.1%}", flush=True)
    write_checkpoint(arguments.out, arguments.model, heads, vocabulary)


def main() -> None:
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    prompts = read_prompts(arguments.prompts) if arguments.prompts else compose()
    generator = Generator(arguments.tandem.resolve(), arguments.model, arguments.reply_tokens)
    replies = generator.replies(prompts, arguments.tokens, arguments.out / "replies.jsonl")
    replies = [reply for reply in replies if len(reply.ids) > arguments.heads]
    if len(replies) < 2:
        raise SystemExit(f"Training needs two replies of more than {arguments.heads} tokens.")
    held_out = replies[::HOLD_OUT_ONE_IN]
    seen = [reply for index, reply in enumerate(replies) if index % HOLD_OUT_ONE_IN]
    for name, part in [("training on", seen), ("holding out", held_out)]:
        print(f"{name} {len(part)} replies, {token_count(part)} tokens", flush=True)
    train(arguments, seen, held_out)


if __name__ == "__main__":
    main()
