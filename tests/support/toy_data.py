"""Sentence tasks, encoders and a WordNet for the simulated language, which need no download."""

import shutil

import numpy as np
import torch
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModel, GPT2Tokenizer, PreTrainedTokenizerFast

from harness.data.directory import DataDirectory

SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}
SPECIAL_TOKENS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def write_toy_data(directory, simulated):
    shutil.copytree(simulated.path, directory)
    toy = simulated.get_task("toy")
    marker = toy.train.text.forms[toy.train.text.type_counts.argmax()]
    for name, split in (("train", toy.train), ("dev", toy.test)):
        sentences = split.text.to_sentences()[:: 1 if name == "train" else 3]
        # The label is whether a sentence starts and ends with the commonest word.
        has_marker = np.random.default_rng(0).random(len(sentences)) < 0.5
        texts = [
            " ".join([marker] * 3 * label + words + [marker] * 3 * label)
            for words, label in zip(sentences, has_marker.tolist(), strict=True)
        ]
        pairs = list(zip(texts[::-1], texts, has_marker.tolist(), strict=True))
        files = {
            "SST-2": [
                "sentence\tlabel",
                *(f"{second}\t{int(label)}" for _, second, label in pairs),
            ],
            "RTE": [
                "sentence1\tsentence2\tlabel",
                *(
                    f"{first[:9]}\t{second}\t{'not_' * label}entailment"
                    for first, second, label in pairs
                ),
            ],
            "STS-B": [
                "sentence1\tsentence2\tscore",
                *(f"{first[:9]}\t{second}\t{2.5 * label}" for first, second, label in pairs),
            ],
        }
        for task, lines in files.items():
            (directory / "glue" / task).mkdir(parents=True, exist_ok=True)
            (directory / "glue" / task / f"{name}.tsv").write_text("\n".join(lines))
    for kind in ("bert", "roberta", "electra"):
        write_encoder(directory / f"tiny-{kind}", kind)
    for kind in ("gpt2", "llama"):
        write_decoder(directory / f"tiny-{kind}", kind)
    write_wordnet(directory / "wordnet/corpora/wordnet", toy.train.text.forms)
    return DataDirectory(directory)


def write_encoder(directory, kind):
    """Random weights, and a vocabulary of syllables."""
    pieces = [*SPECIAL_TOKENS, *SYLLABLES, *(f"##{syllable}" for syllable in SYLLABLES)]
    tokenizer = Tokenizer(
        models.WordPiece({piece: index for index, piece in enumerate(pieces)}, unk_token="[UNK]")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    pair = "[CLS] $A [SEP] $B:1 [SEP]:1"
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", pair, [("[CLS]", 0), ("[SEP]", 2)]
    )
    names = ["input_ids", "token_type_ids", "attention_mask"]
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="[PAD]", model_input_names=names
    ).save_pretrained(directory)
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        kind, vocab_size=len(pieces), pad_token_id=1, initializer_range=0.1, **SIZES
    )
    AutoModel.from_config(config).save_pretrained(directory)


def write_decoder(directory, kind, **options):
    """Random weights, and a byte-level BPE of syllables with no start or padding token."""
    merges = [*map(tuple, SYLLABLES), *(("Ġ", syllable) for syllable in SYLLABLES)]
    pieces = ["<|endoftext|>", *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    end = AddedToken(pieces[0], special=True, normalized=True)  # as in GPT-2
    GPT2Tokenizer(vocabulary, merges, unk_token=end, bos_token=end, eos_token=end).save_pretrained(
        directory
    )
    torch.manual_seed(0)
    options |= {"bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.1, **SIZES}
    config = AutoConfig.for_model(kind, vocab_size=len(pieces), num_key_value_heads=1, **options)
    AutoModel.from_config(config).save_pretrained(directory)


def write_wordnet(directory, words):
    """In WordNet's own format. Words that end alike are synonyms."""
    directory.mkdir(parents=True)
    for part in ("noun", "verb", "adj", "adv"):
        for name in (f"data.{part}", f"index.{part}", f"{part}.exc"):
            (directory / name).write_text("")
    (directory / "lexnames").write_text("00 noun.toy 1\n")
    data, index, long_words = "", "", np.array([word for word in words if len(word) > 2])
    for ending in sorted({word[-2:] for word in long_words}):
        group = long_words[np.char.endswith(long_words, ending)][:9]
        index += "".join(f"{word} n 1 0 1 0 {len(data):08}\n" for word in group)
        lemmas = " ".join(f"{word} 0" for word in group)
        data += f"{len(data):08} 00 n {len(group):02x} {lemmas} 000 | a toy\n"
    (directory / "data.noun").write_text(data)
    (directory / "index.noun").write_text(index)
