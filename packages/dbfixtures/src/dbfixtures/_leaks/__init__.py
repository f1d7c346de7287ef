"""The leak checker.

`hooks` tells the `ledger` of each resource as it starts, with its stack. The ledger gives it to an
owner: the test or fixture at work, or the one that started the thread or task which is at work.
When an owner's scope ends, `verdict` waits for whatever it still has, and reports what stays.

The system is asked through `posix`, as tests mock `os` and `pathlib`, and pyfakefs replaces them.
"""
