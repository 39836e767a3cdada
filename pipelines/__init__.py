"""Whole jobs: planning, the Beam graph, runners, and publishing a build."""
