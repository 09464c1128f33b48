"""What a model is told. A prompt holds the best attempt and a line for each other: never the whole history."""

from redraft.tasks.prompts.answer import cut_off, for_answer, for_reflection, shown_attempt, unseen_files

__all__ = ["cut_off", "for_answer", "for_reflection", "shown_attempt", "unseen_files"]
