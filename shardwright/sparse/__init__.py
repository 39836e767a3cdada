"""Sparse interactions, as plain functions: ids to indices, grouping by row, and the record layouts."""
