"""Remakes the tiny embedders and rerankers in tests/fixtures/encoders, and what
sentence-transformers computes with them. Run it with `make encoder-goldens`.
"""

import io
import shutil
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers
from encoder_texts import PROSE, QUERIES, TEXTS
from goldens.files import FIXTURES, MODELS, write_json
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sentencepiece import sentencepiece_model_pb2
from tokenizers import processors

ENCODERS = FIXTURES / "encoders"
# Few of these fill a panel, a group or a vector, and the longest texts pass one span of attention.
SHAPE = {"hidden_size": 40, "num_attention_heads": 2, "intermediate_size": 52}
LIMIT = 280
PROMPTS = {"query": "Question: ", "document": "passage: "}
CORPUS = [*PROSE.split(". "), *TEXTS[:6], *PROMPTS.values()]
REPLACEMENTS = {
    "ﬁ": "fi",
    "Ａ": "A",
    "①": "1",
    "e\u0301": "é",
    "\u200b": " ",
    "\x07": "",
    "\t": " ",
}


def word_pieces(**options: Any) -> Any:
    letters = sorted(set("".join(CORPUS) + "".join(CORPUS).lower()) - set(" \t\n"))
    words = sorted(set(PROSE.lower().split()))
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *words[::2]]
    pieces += [word[:3] for word in words] + [
        "##" + each for each in letters + ["er", "ver", "ing"]
    ]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    return transformers.BertTokenizer(vocabulary, **options)


def unigram() -> Any:
    def codes(text: str) -> str:
        return " ".join(f"{ord(character):X}" for character in text)

    trained = io.BytesIO()
    with tempfile.NamedTemporaryFile("w") as rules:
        rules.writelines(f"{codes(old)}\t{codes(new)}\n" for old, new in REPLACEMENTS.items())
        rules.flush()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS),
            model_writer=trained,
            vocab_size=200,
            hard_vocab_limit=False,
            normalization_rule_tsv=rules.name,
            num_threads=1,
            minloglevel=2,
        )
    model = sentencepiece_model_pb2.ModelProto.FromString(trained.getvalue())
    pieces = [(name, 0.0) for name in ("<s>", "<pad>", "</s>", "<unk>")]
    pieces += [(each.piece, each.score) for each in model.pieces[3:]] + [("<mask>", 0.0)]
    charsmap = model.normalizer_spec.precompiled_charsmap
    return transformers.XLMRobertaTokenizer(pieces, _spm_precompiled_charsmap=charsmap)


def byte_pairs() -> Any:
    blank = transformers.RobertaTokenizer()
    return blank.train_new_from_iterator(CORPUS, 300, show_progress=False)


def closed_byte_pairs() -> Any:
    """Like Qwen3-Embedding's, it ends each text with a token whose state is the vector."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS / "qwen3")
    tokenizer.chat_template = None
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "left"
    end = (tokenizer.eos_token, tokenizer.eos_token_id)
    frame = processors.TemplateProcessing(f"$A {end[0]}", f"$A $B {end[0]}", [end])
    tokenizer.backend_tokenizer.post_processor = processors.Sequence(
        [processors.ByteLevel(), frame]
    )
    return tokenizer


def write_model(folder: Path, kind: Any, family: str, tokenizer: Any, **keys: Any) -> None:
    torch.manual_seed(len(folder.name))
    shape = SHAPE | {"num_hidden_layers": 2, "max_position_embeddings": LIMIT + 2} | keys
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), pad_token_id=tokenizer.pad_token_id, **shape
    )
    model = kind.from_config(config)
    for name, values in model.named_parameters():
        scales = "norm.weight" in name.lower()
        values.normal_(1 if scales else 0, 0.2)
    model.to(torch.float16).save_pretrained(folder)
    tokenizer.model_max_length = LIMIT
    tokenizer.save_pretrained(folder)


def listed(values: Any) -> Any:
    return values.astype(float).round(6).tolist()


def write_embedder(
    name: str,
    family: str,
    tokenizer: Any,
    stages: list[Any],
    default: str | None = None,
    **keys: Any,
) -> Path:
    folder = ENCODERS / name
    with tempfile.TemporaryDirectory() as scratch:
        write_model(Path(scratch) / name, transformers.AutoModel, family, tokenizer, **keys)
        whole = [modules.Transformer(f"{scratch}/{name}"), *stages]
        model = SentenceTransformer(modules=whole, prompts=PROMPTS, default_prompt_name=default)
        model.save(str(folder), create_model_card=False)
    return folder


def rewrite_in_old_form(folder: Path) -> None:
    """As releases before 6 wrote it, which is how most published models are."""
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 100, "do_lower_case": True})
    modes = ["mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken", "max_tokens", "cls_token"]
    pooling = {f"pooling_mode_{mode}": True for mode in modes} | {"pooling_mode_mean_tokens": False}
    write_json(folder / "1_Pooling/config.json", pooling | {"word_embedding_dimension": 40})
    stages = [("Transformer", ""), ("Pooling", "1_Pooling")]
    entries = [
        {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for i, (kind, path) in enumerate(stages)
    ]
    write_json(folder / "modules.json", entries)


def write_embedders() -> list[Path]:
    width = SHAPE["hidden_size"]
    torch.manual_seed(0)
    dense = [
        modules.Pooling(width, ("mean", "cls"), include_prompt=False),
        modules.Dense(2 * width, 33),
        modules.Dense(33, 24, bias=False, activation_function=torch.nn.Identity()),
    ]
    mean = [modules.Pooling(width), modules.Normalize()]
    last = [modules.Pooling(width, "lasttoken"), modules.Normalize()]
    cased = word_pieces(do_lower_case=False)
    old = write_embedder("bert-old", "bert", cased, mean[:1], hidden_act="gelu_new")
    rewrite_in_old_form(old)
    return [
        old,
        write_embedder("bert", "bert", word_pieces(), mean),
        write_embedder("roberta", "roberta", byte_pairs(), mean, num_hidden_layers=1),
        write_embedder(
            "xlm-roberta", "xlm-roberta", unigram(), dense, "document", type_vocab_size=1
        ),
        write_embedder(
            "qwen3", "qwen3", closed_byte_pairs(), last, num_key_value_heads=1, head_dim=32
        ),
    ]


def write_rerankers() -> list[Path]:
    """One as transformers saves it, and one as sentence-transformers does."""
    kind = transformers.AutoModelForSequenceClassification
    bert, roberta = ENCODERS / "bert-reranker", ENCODERS / "xlm-roberta-reranker"
    identity = {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}
    write_model(bert, kind, "bert", word_pieces(), num_labels=1, **identity)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / roberta.name
        write_model(source, kind, "xlm-roberta", unigram(), num_labels=1, type_vocab_size=1)
        CrossEncoder(str(source)).save(str(roberta), create_model_card=False)
    return [bert, roberta]


def main() -> None:
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    shutil.rmtree(ENCODERS, ignore_errors=True)
    exact = {"model_kwargs": {"dtype": torch.float32}, "device": "cpu"}
    vectors, scores = {}, {}
    for folder in write_embedders():
        model = SentenceTransformer(str(folder), **exact)
        vectors[folder.name] = {
            "plain": listed(model.encode(TEXTS)),
            "query": listed(model.encode(TEXTS[:1], prompt_name="query")),
        }
    for folder in write_rerankers():
        model = CrossEncoder(str(folder), **exact)
        scores[folder.name] = [
            listed(model.predict([(query, text) for text in TEXTS])) for query in QUERIES
        ]
    goldens = {"texts": TEXTS, "queries": QUERIES, "vectors": vectors, "scores": scores}
    write_json(ENCODERS / "goldens.json", goldens)


if __name__ == "__main__":
    main()
