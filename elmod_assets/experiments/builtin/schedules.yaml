question: Which learning rate schedule ends best?
variants:
  power, annealed: {training.schedule: power, training.anneal_lr: true}
  power: {training.schedule: power, training.anneal_lr: false}
  cosine, annealed: {training.schedule: cosine, training.anneal_lr: true}
  cosine: {training.schedule: cosine, training.anneal_lr: false}
paper:
  seeds: [0]
  common: {mix.budget: 2e11, model.preset: 2.7b}
