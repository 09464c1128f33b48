"""The spans of Anthropic's SDK."""

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.helpers import SHORT


def test_a_host_program_that_traces_gets_them(serve, solve, monkeypatch):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    serve(["Hi"])
    assert solve(check=SHORT, model="anthropic:scripted").status == "passed"
    assert [span.name for span in exporter.get_finished_spans()] == ["anthropic.messages.create"]
