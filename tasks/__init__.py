"""The five stages. Each is a function from the work at hand to the next move.

submit -> supervise -> act -> check -> supervise -> passed | unresolved | failed
                               ^           |
                               +-- fix <- reflect        any stage that raises -> supervise
"""
