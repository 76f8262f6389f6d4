robot: gymnasium
robot_options:
  id: pick_place:PickPlace-v0
# The environment that `.ci/install-robots .robots lerobot` builds.
python: ../../.robots/lerobot
