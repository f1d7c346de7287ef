"""The command line. `main` hands a step to the daemon, and `local` runs anything else."""
