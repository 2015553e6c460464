"""The picture that a person sees while they demonstrate."""

from pygame import FRect, Surface

from shail.common.formatting import counted
from shail_viewer.canvas import AMBER, BLUE, CARD, FAINT, GREEN, INK, PAGE, Canvas, figure
from shail_viewer.control_list import ControlList
from shail_viewer.correcting import REWIND_SECONDS, Correcting
from shail_viewer.gamepad import Gamepads
from shail_viewer.screen import GAP, HEADING, MARGIN, draw_heading
from shail_viewer.teaching import Teaching

SIDE, SIGNAL_ROW, MOST_SIGNALS = 290, 22, 5
KEYS = (
    ("+ −", "speed"),
    ("Tab", "turns or real time"),
    ("Esc", "save and finish"),
)


class TeachingScreen:
    """The layout for one surface: the scene, and beside it the controls and the signals."""

    def __init__(
        self, surface: Surface, teaching: Teaching, gamepads: Gamepads, scroll: int
    ) -> None:
        self.canvas, self._teaching = Canvas(surface), teaching
        width, height = self.canvas.area.size
        self.stage = FRect(MARGIN, HEADING, width - 2 * MARGIN - GAP - SIDE, height - HEADING - 74)
        self._side = FRect(self.stage.right + GAP, HEADING, SIDE, self.stage.height)
        self._signals = list(teaching.recorder.totals)[:MOST_SIGNALS]
        area = self._side.inflate(-28, -16)
        area.height -= SIGNAL_ROW * (len(self._signals) + 1) if self._signals else 0
        self.controls = ControlList(area, teaching, gamepads, scroll)
        self._signal_area = FRect(area.bottomleft, (area.w, SIGNAL_ROW))

    def draw(self) -> None:
        canvas, teaching, stage = self.canvas, self._teaching, self.stage
        episode = teaching.recorder.episode
        canvas.surface.fill(PAGE)
        self._draw_heading()
        is_policy = isinstance(teaching, Correcting) and not teaching.recorder.in_control
        colour = BLUE if is_policy else GREEN
        with canvas.clipped(stage):
            phase = teaching.phase if teaching.scene.draws_between_steps else 1
            teaching.scene.draw(canvas, stage, episode, max(len(episode) - 1 + phase, 0), colour)
        if isinstance(teaching, Correcting):
            top = stage.centerx, stage.top + 16
            canvas.badge("POLICY" if is_policy else "YOU", top, colour, PAGE, "center")
        room = canvas.area.w - 2 * MARGIN
        canvas.text(prompt(teaching), (MARGIN, stage.bottom + 19), 14, AMBER, room=room)
        canvas.box(self._side, CARD, 10)
        self.controls.draw(canvas)
        self._draw_signals()
        canvas.key_list((*_own_keys(teaching), *KEYS), (MARGIN, canvas.area.bottom - 19))

    def _draw_heading(self) -> None:
        teaching, recorder = self._teaching, self._teaching.recorder
        environment, file = recorder.environment, recorder.file
        limit = "" if environment.open_ended else f" of at most {environment.horizon:,}"
        pace = "turn by turn" if teaching.takes_turns else f"{teaching.speed:.2g} steps a second"
        saved = f"{counted(file.earlier_pairs + file.pairs, 'pair')} saved in {file.path.name}"
        status = f"step {len(recorder.episode):,}{limit}   {pace}"
        draw_heading(self.canvas, environment.name, saved, status)

    def _draw_signals(self) -> None:
        canvas, totals = self.canvas, self._teaching.recorder.totals
        if self._signals:
            canvas.text("This episode", self._signal_area.midleft, 13, bold=True)
        for place, name in enumerate(self._signals, 1):
            row = self._signal_area.move(0, SIGNAL_ROW * place)
            canvas.text(name, row.midleft, 12, FAINT, room=row.width - 70)
            canvas.text(figure(totals[name]), row.midright, 13, INK, "midright", bold=True)


def _own_keys(teaching: Teaching) -> list[tuple[str, str]]:
    """Those whose meaning depends on what is going on."""
    steps = teaching.takes_turns and not teaching.is_single_choice
    enter = "Enter", f"{'step' if steps else 'start, pause'}, next episode"
    if not isinstance(teaching, Correcting):
        return [enter, ("Backspace", "discard this episode")]
    if teaching.recorder.in_control:
        enter = "Delete" if steps else "Enter", "let the policy play"
    return [enter, ("Backspace", f"rewind {REWIND_SECONDS} s")]


def _prompt_to_correct(teaching: Correcting) -> str:
    recorder = teaching.recorder
    if recorder.ended:
        return "The episode is over. Backspace rewinds, Enter begins the next, and Esc finishes."
    if recorder.in_control:
        return ""
    if not (teaching.could_rewind or len(recorder.episode)):
        return "This simulator does not repeat itself, so it cannot rewind. Enter starts afresh."
    plays = "Enter lets the policy play." if teaching.paused else "The policy is playing."
    return f"{plays} Touch a control to take over. Only your own steps are saved."


def prompt(teaching: Teaching) -> str:
    """What the person should do next."""
    if isinstance(teaching, Correcting) and (words := _prompt_to_correct(teaching)):
        return words
    recorder, codes = teaching.recorder, teaching.codes()
    if recorder.ended:
        return "Episode saved. Enter begins the next, Backspace discards it, and Esc finishes."
    if teaching.refused:
        return f"{teaching.refused} is not allowed here."
    if None in codes and not teaching.is_single_choice:
        return (
            f"Make a choice for {teaching.controls[codes.index(None)].part.name} that is allowed."
        )
    if teaching.turns and teaching.is_single_choice:
        return "Press an action's key to take one step."
    has_numbers = len(recorder.environment.action_space.numbers)
    mouse = " The mouse drags a slider, or steers over the scene." if has_numbers else ""
    if teaching.turns:
        return f"Set the action, and press Enter to take one step.{mouse}"
    if teaching.paused:
        verb = "go on" if len(recorder.episode) else "start"
        return f"Press Enter or an action's key to {verb}.{mouse}"
    return "Waiting for an action's key." if None in codes else ""
