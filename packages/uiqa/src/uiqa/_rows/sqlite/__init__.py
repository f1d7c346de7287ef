"""The changes of an SQLite file, found by reading its pages and never by connecting to it.

A connection would take locks, make and remove the log, and run checkpoints, and the app can notice
each of those. So `live` reads the committed pages from the files, and `mirror` keeps a private copy
of them as they last were. `comparison` finds the pages that differ, and `tables` turns those into
rows. The format is that of https://www.sqlite.org/fileformat2.html.
"""
