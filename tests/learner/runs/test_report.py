"""report.html, read as a browser would read it."""

import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from msgspec.structs import replace as changed

import shail
from shail.runs.report import render_report
from shail.runs.report.chart import chart_of
from shail.runs.report.influences import find_influences
from shail_cli.delivery import deliver
from shail_protocol.actions import ActionSpace


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.rows, self.text, self._in_cell = (
            set(),
            set(),
            [],
            "",
            False,
        )
        self.feed(html)
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data

    def numbers(self, label):
        row = next(row for row in self.rows if row[0].startswith(label))
        return [
            float(cell.split()[0].replace("−", "-").rstrip("%")) for cell in row[1:] if cell != "—"
        ]


def quickly(sim, demos, **choices):
    return shail.train(
        sim, demos, **{"method": "il", "policy": "linear", "eval_episodes": 20} | choices
    )


def test_the_table_holds_the_summary(driving_run, tmp_path):
    driving_run.save(tmp_path / "run")
    page = Page((tmp_path / "run" / "report.html").read_text("utf-8"))
    results = [driving_run.summary.results[who] for who in ("expert", "il", "policy")]
    assert page.rows[0] == ["", "expert", "cloning", "SHAIL"]
    for label, values in {
        "score": [r.score for r in results],
        "episode length": [200] * 3,
        "collision": [r.signals["collision"] for r in results],
        "recall of left": [100 * r.recall["left"] for r in results[1:]],
    }.items():
        assert page.numbers(label) == pytest.approx(values, rel=0.01)
    assert "It is greedy" in page.text
    assert "no independent check" not in page.text
    assert not page.attributes & {"src", "href"}
    assert not page.tags & {"script", "link", "img"}


def test_the_chart_puts_each_estimate_at_its_height(driving_run):
    summary = changed(driving_run.summary, curve=[(0, -50.0), (9000, -5.0)])
    chart = chart_of(replace(driving_run, summary=summary))
    for axis, ticks in enumerate((chart.x_ticks, chart.y_ticks)):
        expected = np.interp([point[axis] for point in summary.curve], *np.transpose(ticks))
        assert [point[axis] for point in chart.points] == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("features", ["linear", "poly2", "rbf"])
def test_the_feature_that_decides_comes_first(cartpole, features):
    states = np.random.default_rng(0).normal(size=(80, 4)) * [100, 1, 0.01, 0.001]
    demos = shail.Demonstrations(states, states[:, 1] > 0)
    run = quickly(cartpole, demos, features=features, eval_episodes=0, any_units=True)
    found = find_influences(run)
    assert [weights[0].feature for weights in found.values()] == ["x_dot", "x_dot"]
    assert found["left"][0].weight < 0 < found["right"][0].weight


@pytest.mark.parametrize(("delay", "from_file"), [(0, True), (2, True), (0, False)])
def test_a_slip_is_listed_with_its_row(cartpole, tmp_path, delay, from_file):
    states = np.zeros((60, 4))
    states[:, 2] = np.random.default_rng(0).choice([-0.1, 0.1], 60)
    actions = np.roll(states[:, 2] > 0, delay)
    actions[30 + delay] ^= True
    demos, where = shail.Demonstrations(states, actions), "demonstrations.csv, row 32"
    if from_file:
        demos.save(file := tmp_path / "mine.csv", cartpole.environment)
        file.write_text("A title\n\n" + file.read_text())
        demos, where = shail.load_demonstrations(file, cartpole), "mine.csv, row 34"
    page = Page(render_report(quickly(cartpole, demos, action_delay=delay)))
    (slip,) = (row for row in page.rows if ".csv" in row[0])
    assert slip[0].endswith(where)
    assert slip[1:3] == (["right", "left"] if actions[30 + delay] else ["left", "right"])


def test_sampling_a_shared_score_and_no_episodes_are_all_said(cartpole):
    choices = {"shaping": "balanced", "score": "balanced", "act": "sample", "eval_episodes": 0}
    run = quickly(cartpole, cartpole.demonstrate(20), method="shail", max_steps=0, **choices)
    text = Page(render_report(run)).text
    assert "It samples" in text
    assert "no independent check" in text
    assert not re.search(r"\b(None|nan)\b[^.]", text)


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        ("converged", "Training converged"),
        ("no_gain", "without finding a better policy"),
        ("max_turns", "had not converged"),
        ("max_steps", "reached --max-steps"),
        ("interrupt", "cut short"),
        ("simulator_error", "cut short"),
    ],
)
def test_how_training_ended_is_said_in_words(cartpole_run, tmp_path, capsys, cause, words):
    charged = cause == "no_gain"
    summary = changed(cartpole_run.summary, stopped_by=cause, charged_early_endings=charged)
    deliver(replace(cartpole_run, summary=summary), tmp_path / "run", False, False)
    page = Page((tmp_path / "run/report.html").read_text("utf-8"))
    for text in page.text, capsys.readouterr().out:
        assert words in text
        assert ("Training converged" in text) == (cause == "converged")
        assert ("steps that it forfeited" in text) == charged


def test_names_stay_text(cartpole_run):
    name = '</title></style><b onclick="x">{{ 7 * 7 }}</b><script>'
    environment, summary = cartpole_run.settings.environment, cartpole_run.summary
    signals = tuple(changed(signal, about=name) for signal in environment.signals)
    demos = cartpole_run.demonstrations[:]
    demos.actions, demos.origins = 1 - demos.actions, replace(demos.origins, labels=[name])
    run = replace(
        cartpole_run,
        demonstrations=demos,
        policy=replace(cartpole_run.policy, action_space=ActionSpace.of_choices((name, "right"))),
        summary=changed(summary, env=name, shaping=name, method=name),
        settings=changed(cartpole_run.settings, environment=changed(environment, signals=signals)),
    )
    page = Page(render_report(run))
    assert "script" not in page.tags
    assert "onclick" not in page.attributes
    assert page.text.count(name) > 25


def test_training_and_its_report_import_nothing_that_draws(address, tmp_path):
    script = f"""
import sys, shail, shail_cli.main
choices = dict(policy="linear", updates_per_step=0, max_steps=2000, eval_episodes=2)
with shail.connect("driving", {address!r}) as sim:
    shail.train(sim, sim.demonstrate(10), **choices).save("run")
assert not {{"pygame", "matplotlib"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "run" / "report.html").is_file()
