name: baselines
description: The taggers with no gaze, on all the training data, with default settings.
seeds: 3
grids:
  - {task: [pos, chunk], method: none}
