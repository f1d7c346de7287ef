"""Recording what a golden's build used, and telling later whether any of it has changed.

`watch` reports what a process reads, and `tracing` whose code it runs. `recorder` turns both into
facts, such as the hash of a file. A stored golden is still right while `facts` finds each of them
to be as it was.
"""
