"""From the steps of a run to a pytest spec."""
