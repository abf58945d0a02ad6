# A few real Common Crawl files, the real lists, a small local LLM and a small model.
crawl:
  start_with: latest
  max_files: 4
llm:
  model: Qwen/Qwen3-1.7B
  concurrency: 4
rephrase:
  token_budget: 30000
  max_input_words: 400
  max_output_tokens: 1024
english:
  paths: hf://datasets/mlfoundations/dclm-baseline-1.0/global-shard_01_of_10/local-shard_0_of_10/shard_00000000_processed.jsonl.zst
  max_documents: 20000
code:
  paths: bundled:stdlib
tokenizer:
  vocab_size: 16000
  sample_words: 5000000
  compare_with: openai-community/gpt2
mix:
  optional: rephrased
  validation_share: 0.01
model: {preset: small}
training:
  batch_sequences: 8
  micro_sequences: 8
  max_lr: 0.002
  power_a: 0.3
  warmup_tokens: 200000
  checkpoint_steps: 200
  held_out_steps: 200
  held_out_tokens: 20000
evaluation:
  tasks: [arc_easy]
  as_cloze: {arc_de_cloze: arc_de}
  limit: 500
  validation_tokens: 100000
instruct:
  sources:
    gsm8k:
      paths: hf://datasets/openai/gsm8k/main/train-*.parquet
      licence: MIT
  batch_sequences: 8
  max_lr: 0.0005
