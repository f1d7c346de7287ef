"""The classes and functions with which a user drives an app. The work is done in `_instance`."""
