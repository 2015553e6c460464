"""Which column of a table holds what."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from shail.data.nested import numbered_names
from shail.data.writing import legal_names
from shail_protocol.environment import Environment
from shail_protocol.errors import ShailError, UnknownNameError, listing

START_FLAGS = ("episode_starts", "episode_start", "is_first")
END_FLAGS = (
    *("terminals", "terminal", "terminations", "terminated", "dones", "done", "is_last"),
    *("timeouts", "timeout", "truncations", "truncated"),
)
EPISODE_LABELS = ("episode", "episodes", "episode_id", "episode_ids")
ACTIONS = ("action", "actions", "acts", "act")
_BOOKKEEPING = re.compile(
    r"|unnamed:\d+|index|id|t|steps?|time(step|stamp)?|frame|seed|rew(ard)?s?|returns?|infos?"
    r"|notes?|remarks?|comments?|next.*|legal.*"
)
"""The loose names of columns that are never taken in order as features."""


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

    def label(self, place: int) -> str:
        return self.names[place] or str(place + 1)

    def candidates(self) -> list[int]:
        """The free columns that could be features."""
        if not any(self.names):
            return sorted(self.free)
        return [p for p in sorted(self.free) if not _BOOKKEEPING.fullmatch(loose(self.names[p]))]


class Matcher:
    """Matches the headers of one load to an environment."""

    def __init__(
        self,
        environment: Environment,
        columns: str | Sequence[str] | None,
        note: Callable[[str], None],
    ) -> None:
        self.environment, self._note = environment, note
        self._features, self._parts = environment.feature_names, environment.action_space.names
        self._aliases = _aliases(environment)
        self._chosen = _parse_choice(columns, self._features, self._parts, self._aliases)
        self._unnamed = all(re.fullmatch(r"obs\d+", name) for name in self._features)
        self._orders: dict[frozenset[str], list[str]] = {}
        expected = [*chain.from_iterable(self._aliases.values()), *self._chosen.values()]
        self.expected = {loose(name) for name in expected if not name.isdecimal()}
        """The loose names by which to tell a header from a title."""

    def match(self, header: Header) -> Columns:
        found = {name: header.claim_chosen(text) for name, text in self._chosen.items()}
        uses = Counter(map(loose, self._aliases))
        # Every name comes before any alias, which may be another column's name.
        for rank in slice(1), slice(1, None):
            for name, aliases in self._aliases.items():
                if name not in found:
                    place = header.claim(*aliases[rank], exactly=uses[loose(name)] > 1)
                    found |= {} if place is None else {name: place}
        legal = self._legal(header)
        starts, ends = header.claim_each(START_FLAGS), header.claim_each(END_FLAGS)

        if missing := [name for name in [*self._features, *self._parts] if name not in found]:
            found |= self._in_order(header, missing)
        elif self._unnamed and not self._chosen:
            self._refuse_surplus(header)
        features, parts = ([found[n] for n in names] for names in (self._features, self._parts))
        return Columns(features, parts, found.get("episode"), legal, starts, ends)

    def _legal(self, header: Header) -> list[int]:
        names = legal_names(self.environment.action_space)
        places = [header.claim(by_value) for by_value, _ in names]
        for index, (_, by_name) in enumerate(names):
            if places[index] is None:
                places[index] = header.claim(by_name)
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
        by_order = bare or (self._unnamed and missing == self._features)
        if not by_order or len(candidates) != len(missing):
            raise self._mismatch(header, missing, candidates)
        places = {loose(header.label(place)): place for place in candidates}
        if len(places) < len(candidates):
            raise ShailError(f"{header.path} has two columns of one name. Rename one.")
        is_new = frozenset(places) not in self._orders
        # Files with the same names get the same mapping, even if their columns are in other orders.
        order = self._orders.setdefault(frozenset(places), list(places))
        found = {name: places[key] for name, key in zip(missing, order, strict=True)}
        if is_new:
            mapping = listing(f"{name}={header.label(place)}" for name, place in found.items())
            self._note(f"Columns of {header.path}, taken in order: {mapping}")
        return found

    def _refuse_surplus(self, header: Header) -> None:
        names = [header.names[place] for place in header.candidates()]
        if surplus := [name for name in names if re.fullmatch(r"obs\d+", loose(name))]:
            count = len(self._features)
            raise ShailError(
                f"{header.path} has {count + len(surplus)} features, and {self.environment.name} "
                f"has {count}. Use the environment that it was recorded in, or pick with --columns."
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
