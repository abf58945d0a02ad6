question: Does it pay to repeat the documents that the web has copied?
common: {mix.weights.rephrased: 0, mix.anneal_weights.rephrased: 0}
variants:
  each alike: {}
  copied ones twice: {mix.cluster_weights: {2: 2}}
  as FineWeb-2: {mix.cluster_weights: {2: 2, 3: 3, 5: 5, 100: 8, 1000: 1}}
paper:
  seeds: [0]
  common: {mix.budget: 2e10, model.preset: 2.7b}
