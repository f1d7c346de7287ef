"""Reports what this process reads and starts, for as long as somebody listens.

Python's audit events show files, listings, modules and child processes. They do not show variables,
tests for a file's existence or imports that fail, so those three are hooked here. The builder's
Python children load this folder by its path, so it uses only the standard library and relative
imports.

An event is a kind, a name and what was seen. The kinds are:

    module, file, database    a path, and its stamp
    listing, glob             a folder or a pattern, and the names in it or that match it
    exists                    a path
    made, changed             a path that was written from scratch, or in part
    cwd                       the working folder, when a relative path was used
    variable                  its name and its value
    environment               all variables were read
    handed                    that copy of the environment was made for a child
    missing                   a module that was not found, and the folder of its package
    launch, joined            a child's token; the launch has its command and its folder
    socket                    a port, or the path of a Unix socket

dbfixtures adds three of its own:

    entered                   a working folder that the build has chosen
    traced                    a token, and the files that ran and the modules imported in a fork
    unwatched                 something that the build did, and that no cache hit can check
"""
