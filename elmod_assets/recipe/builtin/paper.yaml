# ELMOD's published settings at full size. docs/recipes.md lists where this departs from the paper.
crawl:
  start_with: all
  last: CC-MAIN-2025-13
  max_bad_files: 100
extract:
  trim_boilerplate: false
filters:
  <<: &every_line_alike
    spare_structure: false
    line:
      max_clutter_share: 1
  document:
    max_bullet_share: 0.1
    max_garbled_share: 1
    max_dialect_share: 1
    junk_model: null
  url:
    honour_opt_outs: false
dedup:
  scope: crawl
  bands: 9
  rows: 13
  min_similarity: 0
  min_passage_bytes: null
masking:
  entities: [email, phone, iban, credit_card]
decontamination:
  enabled: false
quality:
  judged_documents: 1400000
  judge_llm:
    model: mistralai/Mistral-Small-24B-Instruct-2501
    base_url: http://127.0.0.1:8001/v1
    concurrency: 256
  embedding_model: Snowflake/snowflake-arctic-embed-m
llm:
  model: Qwen/Qwen3-8B
  base_url: http://127.0.0.1:8000/v1
  concurrency: 256
rephrase:
  styles: [expert_textbook, child_textbook, blog]
  # 84 B tokens in and 73 B out, over 107 crawls.
  token_budget: 1470000000
english:
  paths: hf://datasets/mlfoundations/dclm-baseline-1.0/global-shard_*/local-shard_*/*.jsonl.zst
  max_files: 14000
  filters: *every_line_alike
code:
  paths: hf://datasets/codeparrot/github-code-clean/data/*.parquet
  text_column: code
tokenizer:
  sample_words: 4000000000
  normalize: true
  alphabet: 512
  compare_with: openai-community/gpt2
mix:
  budget: 4000000000000
  max_epochs: 6
training:
  optimizer: adamw
evaluation:
  tasks: [arc_easy, arc_challenge, hellaswag, mmlu_continuation, piqa, hellaswag_de]
  as_cloze: {arc_de_cloze: arc_de, mmlu_de_cloze: m_mmlu_de}
instruct:
  sources:
    systemchat:
      paths: hf://datasets/QuixiAI/SystemChat-2.0/SystemChat_filtered.jsonl
      licence: Apache-2.0
    gsm8k:
      paths: hf://datasets/openai/gsm8k/main/train-*.parquet
      licence: MIT
    winogrande:
      paths: hf://datasets/allenai/winogrande/winogrande_xl/train-*.parquet
      licence: CC-BY
  tasks: [truthfulqa_mc2, truthfulqa_de_mc2, gsm8k, mgsm_native_cot_de, ifeval]
export:
  formats: [transformers, gguf, executorch, mlx]
