"""Texts on which tokenizers and encoders tend to differ."""

PROSE = (
    "The river rose through the night, and by morning the lower fields were under water. "
    "Farmers moved their sheep to the hills; nobody was hurt, but 14 bridges had to close. "
    "A server that batches requests should give each of them the same answer as it would alone. "
    "Der Fluss stieg über Nacht. La rivière a débordé à l'aube. Река вышла из берегов."
)

TEXTS = [
    "How high did the river rise?",
    "",
    "a",
    "  Leading,\ttrailing \n and   repeated space  ",
    "Crème BRÛLÉE, İstanbul, ΟΔΟΣ, Straße and e\u0301",
    "河水上涨了。川が氾濫した 강물",
    "ﬁve ＡＢ ① x\u00adx a\u200bb \x00\x07\ufffd 👩‍👩‍👧 ☃☃",
    "[CLS] [SEP] [MASK] <s> </s> <pad> a <mask> b",
    "don't-stop_me:now($3.50)... " + "z" * 101,
    PROSE,
    " ".join([PROSE] * 6),
]

QUERIES = ["Did the river flood the fields?", " ".join([PROSE] * 2)]
