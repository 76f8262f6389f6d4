# Each run tests the checkpoints that are new in run/ against the champion.
name: training
series: true
station:
  robot: gymnasium
  robot_options:
    id: pick_place:PickPlace-v0
  python: ../../.robots/lerobot
  videos: none
policies:
  step-*: run/step-*
tasks:
  - put the block on the green mark
budget: 60
margin: 0.2
seed: 1
