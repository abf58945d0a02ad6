question: What does a model lose when contact and payment details are masked?
common:
  evaluation.masking_probe: true
  # The unmasked variant must not send its text to an LLM.
  rephrase.token_budget: 0
  translation.source: null
  mix.weights.rephrased: 0
  mix.anneal_weights.rephrased: 0
variants:
  masked: {}
  unmasked: {masking.entities: []}
paper:
  seeds: [0]
  common: {mix.budget: 2e10, model.preset: 2.7b}
