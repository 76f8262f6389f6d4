# It runs as it is, on a toy simulator: arena experiment run FILE
# Then change `station`, `policies` and `tasks`, and give it a new name.
# After its first round, an experiment cannot change.
name: NAME

station: {robot: "robot_arena.experiments.practice:Reacher"}
# station: station.yaml   # your robot's file, or its keys in place
# station: manual         # no driver: your own commands or Python loop run the robot

policies:
  old: {function: "robot_arena.experiments.practice:old"}
  new: {function: "robot_arena.experiments.practice:new"}
  # served: ws://gpu:8000
  # trained: {lerobot: outputs/run/checkpoints/last, python: ~/envs/lerobot, execution: overlap}
  # step-*: outputs/run/checkpoints/*             # one policy for each checkpoint
  # mine: {command: [./rollout.sh, "{task}"]}     # with `station: manual`

# Differences are measured from this policy.
baseline: old

tasks:
  # The policies get the instruction. The evaluator, or the simulator, sets up each scene.
  - instruction: reach the mark
    scenes: {position: [left, middle, right]}
  # - put the block in the bowl
  # - {instruction: open the drawer, stages: [reached, gripped, opened]}

# The question: best, beats_baseline, no_worse, at_least, fastest or estimate.
goal: best
# A gap that does not matter: 0.1 is 10 points. A policy that is shown to be this close to the
# best ends the experiment as good enough. For a release gate, use beats_baseline or no_worse.
margin: 0.1
# threshold: 0.9   # for at_least

# The most rollouts in all. It stops sooner once it has its answer.
budget: 120
# The longest rollout.
max_seconds: 30

# failures: [missed the grasp, dropped it, wrong object]   # why a rollout failed, in one tap
# seed: 7          # a later experiment with this seed has the same scenes
# series: true     # each later run tests the new checkpoints against the champion
