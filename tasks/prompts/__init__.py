"""What a model is told. A prompt holds the best attempt and a line for each other: never the whole history."""

from redraft.tasks.prompts.answer import for_answer, for_reflection, shown_attempt, unseen_files, why_incomplete

__all__ = ["for_answer", "for_reflection", "shown_attempt", "unseen_files", "why_incomplete"]
