question: Which tokenizer gives the fewest bits per byte for the same number of tokens?
seeds: [0]
variants:
  gpt2: {tokenizer.pretrained: openai-community/gpt2}
grid:
  tokenizer.digit_group: [1, 3]
  tokenizer.vocab_size: [1024, 4096]
paper:
  # 66 tokenizers. The eleven data mixes are ours.
  common: {mix.budget: 2e10, model.preset: 600m, tokenizer.normalize: true, tokenizer.alphabet: 512}
  grid:
    tokenizer.vocab_size: [16000, 52096, 65024]
    tokenizer.weights:
      - {english: 1, german: 0, code: 0}
      - {english: 0, german: 1, code: 0}
      - {english: 0.5, german: 0.5, code: 0}
      - {english: 0.8, german: 0.1, code: 0.1}
      - {english: 0.7, german: 0.2, code: 0.1}
      - {english: 0.6, german: 0.3, code: 0.1}
      - {english: 0.5, german: 0.4, code: 0.1}
      - {english: 0.4, german: 0.5, code: 0.1}
      - {english: 0.3, german: 0.6, code: 0.1}
      - {english: 0.2, german: 0.7, code: 0.1}
      - {english: 0.4, german: 0.4, code: 0.2}
