name: positive-control
seeds: 6
grids:
  - task: pos
    k: 200
    method: [auxiliary, lexicon]
    corpus: geco_total
    signal: planted
    strength: [0, 0.5, 1]
    # Below the defaults, to halve the training time.
    epochs: 3
    dev_size: 200
