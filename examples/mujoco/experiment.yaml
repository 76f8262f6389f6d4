# arena experiment run examples/mujoco/experiment.yaml
name: pick-place
station:
  robot: gymnasium
  robot_options:
    id: pick_place:PickPlace-v0
    # The policies use no pictures, and small videos are quicker to draw.
    options: {width: 160, height: 120}
  # The environment that `.ci/install-robots .robots lerobot` builds.
  python: ../../.robots/lerobot
policies:
  step-250: {lerobot: checkpoints/step-250}
  step-1000: {lerobot: checkpoints/step-1000}
  step-4000: {lerobot: checkpoints/step-4000}
baseline: step-250
tasks:
  - instruction: put the block on the green mark
    # Where the block starts. pick_place.py gets these as the options of reset().
    scenes: {reach: [near, far], side: [left, centre, right]}
budget: 150
margin: 0.2
