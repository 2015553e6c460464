"""Which column of a table holds what."""

import re
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import NamedTuple

from msgspec.structs import replace

from shail.data.demonstrations import ColumnMappings
from shail.data.excerpts import LEAD_UP
from shail.data.nested import Nesting, numbered_names
from shail.data.one_hot import Column
from shail.data.readers.header import Header, loose
from shail.data.readers.packed import Packed
from shail.data.writing import legal_names
from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError, UnknownNameError, listing

START_FLAGS = ("episode_starts", "episode_start", "is_first")
END_FLAGS = (
    *("terminals", "terminal", "terminations", "terminated", "dones", "done", "is_last"),
    *("timeouts", "timeout", "truncations", "truncated", "is_terminal"),
)
EPISODE_LABELS = ("episode", "episodes", "episode_id", "episode_ids")
ACTIONS = ("action", "actions", "acts", "act")
DECISIONS = {
    "decision": ("decision", "decision_id"),
    "chosen": ("chosen", "is_chosen", "selected", "picked"),
}
"""What a log of candidates has in place of an action."""
MASKS = ("legal", "action_mask", "action_masks")
OBSERVATIONS = ("obs", "observations", "observation", "features", "states", "state")


def final_flag(names: Container[str]) -> str:
    """The flag of rows that hold a final state and no real action, as RLDS has them, if any.

    Without the other flags of RLDS, `is_last` marks an episode's last step, as `done` does.
    """
    return "is_last" if "is_first" in names or "is_terminal" in names else ""


@dataclass(frozen=True)
class Columns:
    """Places in a row, from 0."""

    features: list[int]
    """The state's own, and then a candidate's attributes."""
    actions: list[int]
    """The parts, or the mark of the chosen candidate."""
    episode: int | None
    decision: int | None
    lead_up: int | None
    legal: list[int]
    starts: list[int]
    ends: list[int]
    final: list[int]
    mapping: dict[str, str]
    """The columns that were not matched by name."""

    @property
    def flags(self) -> list[int]:
        return [*self.legal, *self.starts, *self.ends, *self.final]


class Group(NamedTuple):
    """Values that may share a cell."""

    name: str
    aliases: Sequence[str]
    nesting: Nesting
    columns: Sequence[Column] = ()
    is_whole: bool = True


class Matcher:
    """Matches the headers of one load to an environment.

    `known` is how earlier tables were matched. One with the same names is matched in the same way.
    """

    def __init__(
        self,
        environment: Environment,
        columns: str | Sequence[str] | None = None,
        note: Callable[[str], None] = lambda text: None,
        known: ColumnMappings = (),
    ) -> None:
        self.environment, self.note, self._columns = environment, note, columns
        self._features = [f.name for f in (*environment.features, *environment.candidates)]
        self._parts = list(DECISIONS if environment.candidates else environment.action_space.names)
        self._aliases, self._groups = _aliases(environment), _groups(environment)
        self._wholes = {
            g.name: list(g.aliases) for g in self._groups if g.name not in self._aliases
        }
        self._targets = self._wholes | self._aliases
        self._chosen = _parse_choice(columns, self._features, self._parts, self._targets)
        self._known: list[dict[str, str]] = []
        self._has_told_of_bare = False
        expected = [*chain.from_iterable(self._targets.values()), *self._chosen.values()]
        self.expected = {loose(name) for name in expected if not name.isdecimal()}
        """The loose names by which to tell a header from a title."""
        self.remember(known)

    def remember(self, mappings: ColumnMappings) -> None:
        for mapping in mappings:
            known = {name: label for name, label in mapping.items() if name in self._targets}
            if known and known not in self._known:
                self._known.append(known)
                self.expected |= {loose(label) for label in known.values() if not label.isdecimal()}

    def afresh(self, environment: Environment, with_columns: bool) -> Matcher:
        """For a table that shail wrote, to which earlier mappings do not apply."""
        return Matcher(environment, self._columns if with_columns else None, self.note)

    def on_trial(self) -> Matcher:
        """A copy that tells nobody, and leaves this one as it is."""
        return Matcher(self.environment, self._columns, known=tuple(self._known))

    def match(self, header: Header) -> Columns:
        given = {name: header.claim_chosen(text) for name, text in self._chosen.items()}
        given |= self._as_before(header)
        found = given | self._by_name(header, given)
        found |= self._unpacked(header, found)
        legal = [] if self.environment.candidates else self._legal(header)
        final = header.claim_each(final_flag([name.casefold() for name in header.names]).split())
        starts, ends = header.claim_each(START_FLAGS), header.claim_each(END_FLAGS)
        lead_up = header.claim(LEAD_UP, exactly=True)

        if missing := [name for name in [*self._features, *self._parts] if name not in found]:
            found |= (in_order := self._in_order(header, missing))
            given |= in_order if any(header.names) else {}
        for what, names in ("features", self._features), ("parts of an action", self._parts):
            if not given.keys() & names:
                self._refuse_surplus(header, what, [found[name] for name in names])
        mapping = {name: header.label(place) for name, place in given.items()}
        self.remember((mapping,))
        features, parts = ([found[n] for n in names] for names in (self._features, self._parts))
        decision = parts.pop(0) if self.environment.candidates else None
        labels = found.get("episode"), decision, lead_up
        return Columns(features, parts, *labels, legal, starts, ends, final, mapping)

    def _as_before(self, header: Header) -> dict[str, int]:
        for known in reversed(self._known):
            rest = {name: label for name, label in known.items() if name not in self._chosen}
            if rest and all(map(header.offers, rest.values())):
                found = {name: header.claim_chosen(label) for name, label in rest.items()}
                if computed := [f"{n}={rest[n]}" for n in found if found[n] in header.derived]:
                    self.note(f"Columns of {header.path}, computed as before: {listing(computed)}")
                return found
        return {}

    def _unpacked(self, header: Header, found: dict[str, int]) -> dict[str, int]:
        """The places of the values that share a cell with others, or stand in brackets."""
        places: dict[str, int] = {}
        for group in self._groups if header.packed or found.keys() & self._wholes else ():
            names = group.nesting.names
            place = found.get(group.name)
            if place is None and not (found | places).keys() & names:
                # A dict in a column named like one of its own keys is the whole observation.
                among = [
                    p for p, cell in header.packed.items() if group.is_whole or "{" not in cell
                ]
                place = header.claim(*group.aliases, among=among)
            if place is not None and (place in header.packed or group.name not in names):
                places |= zip(names, _unpack(header, place, group), strict=True)
        return places

    def _by_name(self, header: Header, given: dict[str, int]) -> dict[str, int]:
        found: dict[str, int] = {}
        uses = Counter(map(loose, self._aliases))
        # Every name comes before any alias, which may be another column's name.
        for rank in slice(1), slice(1, None):
            for name, aliases in self._aliases.items():
                if name not in found and name not in given:
                    place = header.claim(*aliases[rank], exactly=uses[loose(name)] > 1)
                    found |= {} if place is None else {name: place}
        return found

    def _legal(self, header: Header) -> list[int]:
        names = legal_names(self.environment.action_space)
        if names and (place := header.claim(*MASKS, among=header.packed)) is not None:
            flags = [by_name for _, by_name in names]
            return _unpack(header, place, Group("legal", MASKS, Nesting("masks", flags, flags, [])))
        places = [header.claim(*_mask_names(by_value)) for by_value, _ in names]
        for index, (_, by_name) in enumerate(names):
            if places[index] is None:
                places[index] = header.claim(*_mask_names(by_name))
        found = [place for place in places if place is not None]
        if found and None in places:
            column = " or ".join(dict.fromkeys(names[places.index(None)]))
            raise ShailError(
                f"{header.path} has no column {column}. "
                "Give such a column for every action, or for none."
            )
        return found

    def _in_order(self, header: Header, missing: list[str]) -> dict[str, int]:
        """If the table or the features have no names, columns go in order if the counts fit."""
        candidates, bare = header.candidates(), not any(header.names)
        by_order = bare or (missing == self._features and self._are_unnamed(header, candidates))
        if not by_order or len(candidates) != len(missing):
            raise self._mismatch(header, missing, candidates)
        if len({loose(header.label(place)) for place in candidates}) < len(candidates):
            raise ShailError(f"{header.path} has two columns of one name. Rename one.")
        found = dict(zip(missing, candidates, strict=True))
        labels = {name: header.label(place) for name, place in found.items()}
        for name, label in chain.from_iterable(known.items() for known in self._known):
            if not bare and label in labels.values() and labels.get(name) != label:
                raise ShailError(
                    f"In {header.path}, the column {label} is not where it was in an earlier file, "
                    f"which had it for {name}. Give both the same names, or use --columns."
                )
        if not bare or not self._has_told_of_bare:
            mapping = listing(f"{name}={label}" for name, label in labels.items())
            self.note(f"Columns of {header.path}, taken in order: {mapping}")
        self._has_told_of_bare |= bare
        return found

    def _are_unnamed(self, header: Header, candidates: list[int]) -> bool:
        """Whether the features go by obs0, obs1, ..., and no column goes by a Dict's key."""
        features = self.environment.features
        keys = tuple(loose(key) for f in features for key in f.path if not key.isdecimal())
        if any(loose(header.names[place]).startswith(keys) for place in candidates):
            return False
        return all(re.fullmatch(r"obs\d+", f.alias or f.name) for f in features)

    def _refuse_surplus(self, header: Header, what: str, places: list[int]) -> None:
        """Numbered columns, such as action0 and action1, must not go on past the last one used."""
        stems = {_stem_of(header.names[place]) for place in places}
        if len(stems) > 1 or not stems <= {"obs", *ACTIONS}:
            return
        if surplus := [p for p in header.free if _stem_of(header.names[p]) in stems]:
            raise ShailError(
                f"{header.path} has {len(places) + len(surplus)} {what}, and "
                f"{self.environment.name} has {len(places)}: see column "
                f"{header.label(min(surplus))} of its header. Use the environment that it was "
                "recorded in, or pick with --columns."
            )

    def _mismatch(self, header: Header, missing: list[str], candidates: list[int]) -> ShailError:
        columns = f"Its columns are: {listing(map(header.label, range(len(header.names))))}."
        if missing[0] in DECISIONS and self.environment.candidates:
            return ShailError(
                f"{header.path} has no {missing[0]} column. {columns} Give a row for each "
                "candidate, with a label in decision and a flag in chosen, or name those columns "
                "with --columns decision=COLUMN,chosen=COLUMN."
            )
        if missing[0] in self._parts and any(header.names):
            return ShailError(
                f"{header.path} has no {missing[0]} column. {columns} "
                f"Add one, or name it with --columns {missing[0]}=COLUMN."
            )
        count = len(self._features)
        if not any(header.names):
            return ShailError(
                f"{header.path} has no header and {len(header.names)} columns, and "
                f"{self.environment.name} has {count} features and {listing(self._parts)}. Add a "
                "header, or give the features' columns and then the action's by number: "
                "--columns 2,3,..."
            )
        offered = count + len(candidates) - len(missing)
        return ShailError(
            f"{header.path} has no column called {listing(missing)}. {columns} That leaves "
            f"{max(offered, 0)} for features, and {self.environment.name} has {count}. Mend the "
            "header, or say where they are with --columns FEATURE=COLUMN,..."
        )


def _stem_of(name: str) -> str | None:
    """Of a name that ends in a number."""
    return match[1] if (match := re.fullmatch(r"(\D+)\d+", loose(name))) else None


def _mask_names(legal: str) -> list[str]:
    return [word + legal.removeprefix("legal") for word in MASKS]


def _unpack(header: Header, place: int, group: Group) -> list[int]:
    packed, label = Packed(place, group.nesting, group.columns), header.label(place)
    count = len(group.nesting.names)
    return [header.add(f"{label}[{at}]", (packed, at)) for at in range(count)]


def _groups(environment: Environment) -> list[Group]:
    """Each key of a Dict, the whole observation, and the whole action."""
    features, space = environment.features, environment.action_space
    groups = []
    for path, same in groupby(features, lambda feature: feature.path):
        own = [replace(feature, path=()) for feature in same]
        if path and not path[0].isdecimal():
            name = own[0].name if len(own) == 1 else "_".join(path)
            keys = [mark.join([*top, *path]) for top in ([], ["obs"]) for mark in "_./"]
            groups.append(Group(name, keys, Nesting.of_features(own), own, is_whole=False))
    if features:
        groups.append(Group("features", OBSERVATIONS, Nesting.of_features(features), features))
    if not environment.candidates:
        name = space.names[0] if len(space.parts) == 1 else "action"
        groups.append(Group(name, ACTIONS, Nesting.of_actions(space), space.parts))
    return groups


def _aliases(environment: Environment) -> dict[str, list[str]]:
    """What the column of each feature, each part and the episode may be called, best first."""
    features = *environment.features, *environment.candidates
    aliases = {f.name: [f.name, *filter(None, [f.alias])] for f in features}
    aliases["episode"] = list(EPISODE_LABELS)
    if environment.candidates:
        return aliases | {name: list(some) for name, some in DECISIONS.items()}
    space = environment.action_space
    for name, numbered in zip(space.names, numbered_names(space), strict=True):
        aliases[name] = [name, *(word + numbered.removeprefix("action") for word in ACTIONS)]
    if len(space.parts) == 1:
        aliases[space.names[0]] += [f"{word}0" for word in ACTIONS]
    return aliases


def _items(text: str) -> list[str]:
    """Split at the commas outside brackets and quotation marks."""
    items, depth = [""], 0
    for piece in re.findall(r"""'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (piece in ("(", "[")) - (piece in (")", "]"))
        if piece == "," and depth <= 0:
            items.append("")
        else:
            items[-1] += piece
    return items


def _parse_choice(
    columns: str | Sequence[str] | None,
    features: list[str],
    parts: list[str],
    aliases: dict[str, list[str]],
) -> dict[str, str]:
    """{feature, part or `episode`: column}, from items that are COLUMN or NAME=COLUMN."""
    items = _items(columns) if isinstance(columns, str) else map(str, columns or [])
    known = {alias.casefold(): name for name, some in aliases.items() for alias in some}
    known |= {name.casefold(): name for name in aliases}
    chosen, in_order = {}, []
    for item in filter(str.strip, items):
        name, equals, column = map(str.strip, item.partition("="))
        if not equals:
            in_order.append(name)
        elif name.casefold() in known:
            chosen[known[name.casefold()]] = column
        else:
            raise UnknownNameError.among("name in --columns", name, aliases)
    if in_order and len(in_order) - len(features) not in (0, len(parts)):
        raise ShailError(
            f"--columns lists {len(in_order)} columns. List {len(features)}, for "
            f"{listing(features)}, and optionally {len(parts)} more for {listing(parts)}."
        )
    return dict(zip([*features, *parts], in_order, strict=False)) | chosen
