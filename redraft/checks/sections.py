"""The parts that a judge's prompt has in common with the loop's."""

from redraft.answers.fences import fence
from redraft.schemas.job import Job
from redraft.schemas.text import one_line


def section(title: str, body: str) -> str:
    return f"# {title}\n\n{body}" if body else ""


def source_sections(job: Job) -> list[str]:
    # Only a dry run shows a page that has not been fetched.
    texts = {name: f"(the text of {s.url})" if s.text is None else s.text for name, s in job.sources.items()}
    return [section(f"Source: {one_line(name, 200)}", fence(text)) for name, text in texts.items()]
