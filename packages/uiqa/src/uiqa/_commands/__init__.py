"""Every command of `uiqa`. `table` lists them, and says how to add one."""
