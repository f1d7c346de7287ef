"""A program, and all that it starts, ends when its owner does.

Nothing in an owner can clean up after SIGKILL. So the owner starts a small process, the warden, and
the warden starts the program. It ends the program's whole family when it is told to, when the
program exits, and when the owner has gone. It watches the owner's pid as well as their socket,
because a fork of the owner keeps that socket open.

    child       the owner's side: `Job`, `Child`, `detach` and `tethered`
    warden      the warden itself
    family      finding the program's descendants, in the portable way and in Linux's
    start       the script that runs a warden

Each message is a marshalled pair of a word and a value, after its length.

    owner -> warden    "start" with a job, "signal" with a number, "stop", "leave"
    warden -> owner    "started" with the pid or "failed" with the errno; then "stopping", and
                       "exited" with the code, in the order in which they happen; then "done",
                       with whether any process had to be killed

The warden's own modules import little, because each import delays every program's start.
"""
