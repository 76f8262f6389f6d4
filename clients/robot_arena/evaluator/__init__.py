"""The evaluation client and the robot interface."""
