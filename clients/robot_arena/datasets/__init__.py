"""An experiment's rollouts as a LeRobot data set."""
