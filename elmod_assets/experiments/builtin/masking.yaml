question: What does a model lose when contact and payment details are masked?
# Without rephrasing, since the unmasked variant must not send its text to an LLM.
common: {evaluation.masking_probe: true, rephrase.token_budget: 0, mix.weights.rephrased: 0, mix.anneal_weights.rephrased: 0}
variants:
  masked: {}
  unmasked: {masking.entities: []}
paper:
  seeds: [0]
  common: {mix.budget: 2e10, model.preset: 2.7b}
