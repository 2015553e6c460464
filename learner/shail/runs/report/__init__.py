"""report.html: one page that explains a run, and needs no other file."""

from functools import cache
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from shail.runs.report.chart import chart_of
from shail.runs.report.conflict import weigh_conflict
from shail.runs.report.contradictions import find_contradictions, with_rows
from shail.runs.report.formatting import estimate, number, share
from shail.runs.report.influences import find_influences

if TYPE_CHECKING:
    from shail.runs.run import Run


def render_report(run: Run) -> str:
    pairs = run.settings.retime(with_rows(run.demonstrations))
    results = {who: run.summary.results[who] for who in run.names}
    return _template().render(
        run=run,
        summary=run.summary,
        settings=run.settings,
        names=run.names,
        results=results,
        signals=[s for s in run.settings.environment.signals if results["policy"].signals],
        recalled=[a for a in run.policy.actions if a in results["policy"].recall],
        chart=chart_of(run),
        conflict=weigh_conflict(run),
        influences=find_influences(run, pairs),
        contradictions=find_contradictions(run.policy, pairs),
    )


@cache
def _template() -> Template:
    templates = Environment(
        loader=PackageLoader("shail.runs.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"estimate": estimate, "number": number, "share": share}
    return templates.get_template("page.html")
