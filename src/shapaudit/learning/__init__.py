"""The default learner, users' learners, cross-fitting and conditionals."""
