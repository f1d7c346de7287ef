"""What the command line and the daemon share: parsing, results and the socket."""
