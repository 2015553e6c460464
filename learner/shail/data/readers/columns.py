"""Which column of a table holds what."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from shail.data.demonstrations import ColumnMappings
from shail.data.nested import numbered_names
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
MASKS = ("legal", "action_mask", "action_masks")
_BOOKKEEPING = re.compile(
    r"|unnamed:\d+|index|id|t|steps?|time(step|stamp)?|frame|seed|rew(ard)?s?|returns?|infos?"
    r"|notes?|remarks?|comments?|next.*|legal.*"
)
"""The loose names of columns that are never taken in order as features."""


def final_flag(names: Container[str]) -> str:
    """The flag of rows that hold a final state and no real action, as RLDS has them, if any.

    Without the other flags of RLDS, `is_last` marks an episode's last step, as `done` does.
    """
    return "is_last" if "is_first" in names or "is_terminal" in names else ""


def loose(name: str) -> str:
    """A name without its letter case, spaces and joining marks."""
    return re.sub(r"[\s_]+|-(?!\d)", "", name.casefold())


@dataclass(frozen=True)
class Columns:
    """Places in a row, from 0."""

    features: list[int]
    actions: list[int]
    episode: int | None
    legal: list[int]
    starts: list[int]
    ends: list[int]
    final: list[int]
    mapping: dict[str, str]
    """The columns that were not matched by name."""

    @property
    def flags(self) -> list[int]:
        return [*self.legal, *self.starts, *self.ends, *self.final]


class Header:
    """A table's column names. Each column can be claimed once."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self.path, self.names = path, [name.strip() for name in names]
        self.free = set(range(len(names)))
        self._places = defaultdict(list)
        for place, name in enumerate(self.names):
            self._places[loose(name)].append(place)

    def claim(self, *aliases: str, exactly: bool = False) -> int | None:
        """The column with the first of these names that there is."""
        for alias in aliases:
            near = [place for place in self._places.get(loose(alias), []) if place in self.free]
            same = [place for place in near if self.names[place].casefold() == alias.casefold()]
            found = same if same or exactly else near
            if len(found) > 1:
                raise ShailError(
                    f"{self.path} has {alias} in both column {found[0] + 1} and column "
                    f"{found[1] + 1}. Remove one, or choose: --columns {alias}={found[0] + 1}"
                )
            if found:
                self.free.remove(found[0])
                return found[0]
        return None

    def claim_each(self, names: Sequence[str]) -> list[int]:
        return [place for name in names if (place := self.claim(name)) is not None]

    def claim_chosen(self, text: str) -> int:
        """The column that the user gave by name, or else by its number from 1."""
        place = self.claim(text)
        if place is None and text.isdecimal() and int(text) - 1 in self.free:
            self.free.remove(place := int(text) - 1)
        if place is None:
            free = map(self.label, sorted(self.free))
            raise UnknownNameError.among(f"or repeated column of {self.path}:", text, free)
        return place

    def offers(self, label: str) -> bool:
        """Whether a free column has this label."""
        return any(loose(self.label(place)) == loose(label) for place in self.free)

    def label(self, place: int) -> str:
        return self.names[place] or str(place + 1)

    def candidates(self) -> list[int]:
        """The free columns that could be features."""
        if not any(self.names):
            return sorted(self.free)
        return [p for p in sorted(self.free) if not _BOOKKEEPING.fullmatch(loose(self.names[p]))]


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
        self._features, self._parts = environment.feature_names, environment.action_space.names
        self._aliases = _aliases(environment)
        self._chosen = _parse_choice(columns, self._features, self._parts, self._aliases)
        self._known: list[dict[str, str]] = []
        self._has_told_of_bare = False
        expected = [*chain.from_iterable(self._aliases.values()), *self._chosen.values()]
        self.expected = {loose(name) for name in expected if not name.isdecimal()}
        """The loose names by which to tell a header from a title."""
        self.remember(known)

    def remember(self, mappings: ColumnMappings) -> None:
        for mapping in mappings:
            known = {name: label for name, label in mapping.items() if name in self._aliases}
            if known and known not in self._known:
                self._known.append(known)
                self.expected |= {loose(label) for label in known.values() if not label.isdecimal()}

    def afresh(self, environment: Environment) -> Matcher:
        """For a table that shail wrote, to which earlier mappings do not apply."""
        return Matcher(environment, self._columns, self.note)

    def match(self, header: Header) -> Columns:
        given = {name: header.claim_chosen(text) for name, text in self._chosen.items()}
        given |= self._as_before(header)
        found = given | self._by_name(header, given)
        legal = self._legal(header)
        final = header.claim_each(final_flag([name.casefold() for name in header.names]).split())
        starts, ends = header.claim_each(START_FLAGS), header.claim_each(END_FLAGS)

        if missing := [name for name in [*self._features, *self._parts] if name not in found]:
            found |= (in_order := self._in_order(header, missing))
            given |= in_order if any(header.names) else {}
        for what, names in ("features", self._features), ("parts of an action", self._parts):
            if not given.keys() & names:
                self._refuse_surplus(header, what, [found[name] for name in names])
        mapping = {name: header.label(place) for name, place in given.items()}
        self.remember((mapping,))
        features, parts = ([found[n] for n in names] for names in (self._features, self._parts))
        return Columns(features, parts, found.get("episode"), legal, starts, ends, final, mapping)

    def _as_before(self, header: Header) -> dict[str, int]:
        for known in reversed(self._known):
            rest = {name: label for name, label in known.items() if name not in self._chosen}
            if rest and all(map(header.offers, rest.values())):
                return {name: header.claim_chosen(label) for name, label in rest.items()}
        return {}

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
            "header, or list the features' columns in order with --columns NAME,NAME,..."
        )


def _stem_of(name: str) -> str | None:
    """Of a name that ends in a number."""
    return match[1] if (match := re.fullmatch(r"(\D+)\d+", loose(name))) else None


def _mask_names(legal: str) -> list[str]:
    return [word + legal.removeprefix("legal") for word in MASKS]


def _aliases(environment: Environment) -> dict[str, list[str]]:
    """What the column of each feature, each part and the episode may be called, best first."""
    aliases = {f.name: [f.name, *filter(None, [f.alias])] for f in environment.features}
    space = environment.action_space
    for name, numbered in zip(space.names, numbered_names(space), strict=True):
        aliases[name] = [name, *(word + numbered.removeprefix("action") for word in ACTIONS)]
    if len(space.parts) == 1:
        aliases[space.names[0]] += [f"{word}0" for word in ACTIONS]
    return aliases | {"episode": list(EPISODE_LABELS)}


def _parse_choice(
    columns: str | Sequence[str] | None,
    features: list[str],
    parts: list[str],
    aliases: dict[str, list[str]],
) -> dict[str, str]:
    """{feature, part or `episode`: column}, from items that are COLUMN or NAME=COLUMN."""
    items = columns.split(",") if isinstance(columns, str) else map(str, columns or [])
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
