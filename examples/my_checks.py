"""A check of your own is a function that returns its findings. None is a pass."""

import redraft


@redraft.check
def signed(answer, team):
    if team not in answer:
        yield f'The notice is not signed. Add this as its last line: "{team}"'
