"""Making salvaged rows agree with each other, so that every actor can go on from them.

Works on rows, with no actor running. May import all of `actors` but `cluster`.
"""
