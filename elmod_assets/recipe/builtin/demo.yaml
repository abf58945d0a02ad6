# The whole graph on the bundled sample, with the smallest models: minutes on two cores.
crawl:
  start_with: sample
  max_files: 8
lists:
  blocklist:
    source: bundled:blocklist
    categories: [gambling]
  profanity: bundled:profanity.txt
llm:
  # Too small to write German. It shows the output checks at work.
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  concurrency: 4
rephrase:
  token_budget: 2000
  max_input_words: 120
  max_output_tokens: 160
english:
  paths: bundled:english.jsonl
code:
  paths: bundled:stdlib
  max_files: 24
tokenizer:
  vocab_size: 2048
  sample_words: 300000
mix:
  optional: rephrased
  validation_share: 0.05
model: {preset: tiny, base_width: 128}
training:
  batch_sequences: 8
  micro_sequences: 8
  max_lr: 0.003
  power_a: 0.1
  warmup_tokens: 20000
  checkpoint_steps: 200
  held_out_steps: 200
  held_out_tokens: 20000
  device: cpu  # a GPU would take longer to compile this model than a CPU takes to train it
evaluation:
  files:
    smoke_test: bundled:smoke_test.jsonl
  validation_tokens: 20000
instruct:
  sources:
    sample:
      paths: bundled:conversations.jsonl
  validation_share: 0.15
  epochs: 8
  batch_sequences: 4
  max_lr: 0.001
export:
  check_tokens: 512
