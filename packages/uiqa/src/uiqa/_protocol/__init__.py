"""What the command line and the daemon share: commands, their results, and the socket."""
