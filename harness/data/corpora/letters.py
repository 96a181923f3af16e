"""The form of a word without case or punctuation, by which corpora's words are compared."""

import unicodedata

import pandas as pd


def extract_letters(words: pd.Series) -> pd.Series:
    """Return `words` case-folded and reduced to their alphanumeric characters."""
    codes, forms = pd.factorize(words)
    normalized = [
        "".join(filter(str.isalnum, unicodedata.normalize("NFKC", form).casefold()))
        for form in forms
    ]
    return pd.Series(pd.array(normalized, "str").take(codes), words.index)
