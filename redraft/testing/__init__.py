"""Test your jobs and checks without a key: a scripted model, served over loopback HTTP.

    with ScriptedServer(["too long, by far", "short"]), Client() as client:
        result = client.submit(Job(task="Be brief.", check={"type": "text", "max_chars": 5})).wait()

Its replies are whatever the script says. They show nothing about any model.
"""

from redraft.testing.script import Call, Error, Reply, ToolUse
from redraft.testing.server import ScriptedServer

__all__ = ["Call", "Error", "Reply", "ScriptedServer", "ToolUse"]
