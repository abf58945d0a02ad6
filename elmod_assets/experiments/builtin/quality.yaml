question: Does German text with a higher educational score train a better model?
common: {quality.out_of_fold: true, mix.weights.rephrased: 0, mix.anneal_weights.rephrased: 0}
variants:
  from 0: {mix.min_score: 0}
  from 1: {mix.min_score: 1}
  from 2: {mix.min_score: 2}
  from 3: {mix.min_score: 3}
  rejected text: {filters.keep_only_rejects: true, mix.min_score: 0}
  from 2 and rephrased: {mix.min_score: 2, mix.weights.rephrased: 0.1, mix.anneal_weights.rephrased: 0.15}
paper:
  seeds: [0]
  common: {mix.budget: 2e10, model.preset: 2.7b}
