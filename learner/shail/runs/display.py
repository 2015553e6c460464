"""A run in a notebook: its results as a table, and an episode as a film."""

import subprocess
import sys
from base64 import b64encode
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Template

from shail.common.formatting import counted, typeset
from shail.runs.figures import result_notes, result_rows
from shail.runs.record import RunRecord
from shail_protocol.errors import ShailError

_RESULTS = """
<p><b>{{ summary.env }}</b>, {{ pairs }}, shaping <code>{{ summary.shaping }}</code></p>
{% if verdict %}<p><b>Verdict.</b> {{ verdict.evidence }} {{ verdict.lead_in }}
{% if verdict.command %}<code>{{ verdict.command_line() }}</code>{% endif %}</p>{% endif %}
<table>
  <thead><tr><td></td>{% for name in names %}<th>{{ name }}</th>{% endfor %}</tr></thead>
  <tbody>
  {%- for label, cells in rows.items() %}
    <tr><th>{{ label }}</th>{% for cell in cells %}<td>{{ typeset(cell) }}</td>{% endfor %}</tr>
  {%- endfor %}
  </tbody>
</table>
{% for note in notes %}<p>{{ note }}</p>{% endfor %}
"""


def results_html(run: RunRecord) -> str:
    summary, results = run.summary, run.named_results
    effort = f"{counted(summary.simulator_steps, 'simulator step')}, {summary.seconds:.1f} s."
    template: Template = Template(_RESULTS, autoescape=True)
    return template.render(
        summary=summary,
        verdict=summary.verdict,
        pairs=counted(summary.pairs, "pair"),
        names=results,
        rows=result_rows(results),
        notes=[*result_notes(results), *summary.caveats(), f"{effort} {summary.ending}"],
        typeset=typeset,
    )


@dataclass(frozen=True)
class Film:
    """A notebook plays it. Elsewhere, write `gif` to a file."""

    gif: bytes = field(repr=False)

    def _repr_html_(self) -> str:
        return f'<img alt="An episode" src="data:image/gif;base64,{b64encode(self.gif).decode()}">'


def film_of(folder: Path, **flags: object) -> Film:
    """By `shail view`, in a process of its own: SDL must not take over a notebook's kernel."""
    file = folder / "episode.gif"
    given = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    command = [sys.executable, "-P", "-m", "shail_cli", "view", folder, "--save", file, *given]
    done = subprocess.run(list(map(str, command)), capture_output=True, errors="replace")
    if done.returncode:
        raise ShailError(done.stderr.strip().replace(str(folder), "This run"))
    return Film(file.read_bytes())
