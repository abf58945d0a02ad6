"""The tokenizer, tokenized shards and the mix."""
