question: Does translated text help in place of web text? The recipe must give translation_quality its labels.
common: {translation.source: english}
variants:
  web text: {}
  translated from 0.50: &scratch
    mix.min_translation_quality: 0.5
    mix.weights: {translated: 0.45, english: 0.45, code: 0.1}
    mix.anneal_weights: &annealing {translated: 0.5, english: 0.4, code: 0.1}
  translated from 0.55: {<<: *scratch, mix.min_translation_quality: 0.55}
  translated from 0.60: {<<: *scratch, mix.min_translation_quality: 0.6}
  annealed on translated from 0.55: {mix.min_translation_quality: 0.55, mix.anneal_weights: *annealing}
paper:
  seeds: [0]
  common: {mix.budget: 2e10, model.preset: 2.7b}
