"""report.html: one page that explains a run, and needs no other file."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from shail.common.formatting import counted, estimate, number, share, typeset
from shail.runs.figures import agreement_rows, detail_rows, safety_notes, safety_rows
from shail.runs.record import RunRecord
from shail.runs.report.chart import chart_of
from shail.runs.report.contradictions import find_contradictions, with_rows
from shail.runs.report.influences import find_influences
from shail.runs.report.response_charts import chart_of_response
from shail.runs.report.responses import find_responses
from shail.runs.report.tree import drawing_of
from shail.runs.results import TREE_FLOOR, caveats_of


def render_report(run: RunRecord) -> str:
    pairs = run.settings.retime(with_rows(run.demonstrations))
    results = {who: run.summary.results[who] for who in run.names}
    responses = find_responses(run.policy, run.decisions(), pairs)
    return _template().render(
        run=run,
        summary=run.summary,
        settings=run.settings,
        names=run.names,
        results=results,
        signals=[s for s in run.settings.environment.signals if results["policy"].signals],
        agreement=agreement_rows(results.values()),
        details=detail_rows(results.values()),
        safety=safety_rows(results.values()),
        safety_notes=safety_notes(results.values()),
        space=run.policy.action_space,
        caveats=list(caveats_of(run.named_results)),
        chart=chart_of(run),
        influences=find_influences(run),
        responses=list(map(chart_of_response, responses)),
        tree=drawing_of(run.policy, pairs) if run.policy.model.kind == "tree" else None,
        tree_floor=TREE_FLOOR,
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
    templates.filters |= {
        "counted": counted,
        "typeset": typeset,
        "estimate": lambda value, interval: typeset(estimate(value, interval)),
        "number": lambda value: typeset(number(value)),
        "share": lambda value: typeset(share(value)),
    }
    return templates.get_template("page.html")
