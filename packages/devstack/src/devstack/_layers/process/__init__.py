"""The `process` and `job` layers: other programs, each kept in order by a warden.

layer, job   the declarations, and in `command` what they have in common
program      a command with its layers filled in, and its placeholders
runner       starting it until it is ready, and stopping it
minder       what only `devstack up` does: restart policies and watched paths
handle       the value that users hold
"""
