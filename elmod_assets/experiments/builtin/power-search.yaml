question: Which a and b suit the power schedule? Under muP, what a narrow model finds holds for a wide one.
seeds: [0]
common: {training.schedule: power, training.max_lr: 0.02}
grid:
  training.power_a: [0.1, 0.3, 1]
  training.power_b: [-0.45, -0.51, -0.57]
paper:
  # 480 runs of a proxy model. The paper does not list its values, so these are ours.
  common: {mix.budget: 2e9, model.preset: 2.7b, model.width: 256, model.heads: 4, model.kv_heads: 1, model.mlp_width: 1152}
  grid:
    training.power_a: [0.5, 1, 1.5, 2, 3, 4, 5, 6, 8, 12, 16, 24]
    training.power_b: [-0.42, -0.44, -0.46, -0.48, -0.5, -0.51, -0.52, -0.54, -0.56, -0.6]
    training.batch_sequences: [128, 256, 512, 1024]
