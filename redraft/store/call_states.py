"""The states of a call that waits for a batch API. waves.py tells how one follows another."""

UNSENT, SENT, DONE, HELD = "unsent", "sent", "done", "held"
