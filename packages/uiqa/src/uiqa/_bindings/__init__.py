"""Checking that generated code is what its generator writes today."""
