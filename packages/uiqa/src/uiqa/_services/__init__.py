"""Starting and stopping the processes of an app. Nothing here knows of a browser."""
