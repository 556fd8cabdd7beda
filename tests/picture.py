"""Draws the README's picture from the real command's output on the packaged capture.

uv run python -m tests.picture
"""

import io
import re
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.harness import NOW, ROOT, Cli, bare_environment

with tempfile.TemporaryDirectory() as home:
    cli = Cli(bare_environment(home), Path(home))
    screen = cli.terminal(
        "diagnose", "--from", str(ROOT / "runbooks/data/stuck-detaching.json"), *NOW
    )
    screen.exit()

console = Console(record=True, width=80, file=io.StringIO())
first_two_steps = screen.raw.replace("\r\n", "\n").split("  3. ")[0]
console.print(Text.from_ansi(first_two_steps.rstrip()), overflow="fold")
picture = console.export_svg(title="volmedic diagnose", unique_id="volmedic")
(ROOT / "docs" / "diagnose.svg").write_text(
    re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL)
)
