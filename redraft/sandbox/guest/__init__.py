"""The program on the far side: a runner, and the checks that it forks.

A job may name any interpreter, so this imports nothing of Redraft or its dependencies, and keeps to Python 3.8.
"""
