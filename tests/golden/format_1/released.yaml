name: released
description: Simulated data, stored in format 1.
seeds: 2
margins: {accuracy: 2}
defaults: {task: tags, corpus: lab, k: 32, vectors: none, hidden: 12, char_width: 8, epochs: 2, min_epoch_steps: 8, batch_size: 16, learning_rate: 0.03}
grids:
  - {method: auxiliary, lambda: [0.3, 1]}
  - {method: lexicon, signal: [gaze, permuted]}
  - {method: scanpath, generator_encoder: micro-bert, generator_layers: 1, generator_width: 8, generator_epochs: 2, generator_seed: 0}
  - {method: lexicon, encoder: micro-bert, learning_rate: 0.005}
