import os


def count(basket):
    if basket == None:
        return 0
    return sum(basket.values())
