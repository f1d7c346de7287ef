"""A stack that `devstack up` runs, and how the other commands reach it.

Each `up` has a private temporary folder, which is all that keeps other users out:

    record     its name, project and pid; `up` holds a lock on it for as long as it lives
    stop       a named pipe, through which `down` asks `up` to signal itself
    control    a socket on the stack's loop, for `status`, `restart` and `exec`
    journal    all output as lines of JSON, which `logs` reads by itself
    layers     the names of the layers, in order
    output     under `--detach`, the standard output and error of `up` itself

With `--reload`, the reloader holds the record and the pipe, and its child serves the socket. Both
add to the journal.
"""
