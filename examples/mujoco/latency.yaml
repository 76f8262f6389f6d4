# One checkpoint, as if each chunk took half a second to compute: does overlapping help?
name: latency
goal: estimate
station:
  robot: gymnasium
  robot_options:
    id: pick_place:PickPlace-v0
    # While the arm waits, its three increments are 0 and its gripper keeps its target.
    velocities: [0, 1, 2]
  python: ../../.robots/lerobot
  videos: none
policies:
  wait: {lerobot: checkpoints/step-4000, execution: wait}
  overlap: {lerobot: checkpoints/step-4000, execution: overlap}
baseline: wait
latency: 0.5
tasks:
  - put the block on the green mark
max_seconds: 15
budget: 200
seed: 1
