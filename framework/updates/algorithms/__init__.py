"""One file for each algorithm, with its flags, its defaults and its update. A new file here needs no other entry.

`--help` imports them all, so they take torch from `updates.deferred`.
"""
