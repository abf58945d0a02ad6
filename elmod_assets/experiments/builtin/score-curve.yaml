question: Does repeating documents by their score train a better model than a threshold does?
common: {mix.min_score: 0, mix.weights.rephrased: 0, mix.anneal_weights.rephrased: 0}
variants:
  each alike: {}
  best quarter: {mix.score_curve: {74: 0, 75: 1}}
  straight line: {mix.score_curve: {0: 0.5, 100: 2}}
  steep at the top: {mix.score_curve: {39: 0, 40: 0.3, 70: 1, 85: 2.5, 97: 7}}
paper:
  seeds: [0]
  common: {mix.budget: 2e10, model.preset: 2.7b}
