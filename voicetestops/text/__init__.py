"""Language processing for English and Chinese: normalization, tokens, numbers, sentences and matching."""
