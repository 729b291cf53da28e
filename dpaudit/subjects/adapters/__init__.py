"""Learners made from code that was not written for the learner protocol."""
