"""Choosing between the readings of numbers by the sums and products that they are part of."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import combinations, product

from ..contract.pointers import Path
from .roles import Role, name_of, role_of

_MOST_NUMBERS = 12  # of one role in one object: every choice of three is tried

Sizes = dict[Path, list[Decimal]]  # each number's readings, without their signs
Fit = dict[Path, Decimal]  # readings under which an equation holds


def settled_by_arithmetic(readings: Mapping[Path, list[Decimal]]) -> dict[Path, Decimal]:
    """The size of each number that reads two ways, where only one of them adds up."""
    sizes = {path: sorted({*map(abs, each)}) for path, each in readings.items() if any(each)}
    doubtful = [path for path, each in sizes.items() if len(each) > 1]
    # A line's amount may settle the subtotal, or the total a line's amount and then its price.
    for equations in (_products, _columns, _sums, _columns, _products) if doubtful else ():
        fitting = defaultdict(set)
        for fit in equations(sizes):
            for path, size in fit.items():
                fitting[path].add(size)
        sizes |= {path: list(fits) for path, fits in fitting.items() if len(fits) == 1}
    return {path: sizes[path][0] for path in doubtful if len(sizes[path]) == 1}


def _is_close(computed: Decimal, printed: Decimal) -> bool:
    is_rounded = printed >= 100 and printed == printed.to_integral_value()
    return abs(computed - printed) <= (1 if is_rounded else Decimal("0.011"))


def _objects(sizes: Sizes) -> dict[Path, dict[Role | None, list[Path]]]:
    """The numbers of each object, by their roles."""
    objects: dict[Path, dict[Role | None, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in sizes:
        if len(paths := objects[path[:-1]][role_of(path)]) < _MOST_NUMBERS:
            paths.append(path)
    return objects


def _products(sizes: Sizes) -> Iterator[Fit]:
    for numbers in _objects(sizes).values():
        for paths in product(numbers[Role.COUNT], numbers[Role.UNIT_PRICE], numbers[Role.SUM]):
            for count, price, amount in product(*(sizes[path] for path in paths)):
                if _is_close(count * price, amount):
                    yield dict(zip(paths, (count, price, amount), strict=True))


def _sums(sizes: Sizes) -> Iterator[Fit]:
    for numbers in _objects(sizes).values():
        totals = [path for path in numbers[Role.SUM] if "total" in name_of(path).split()]
        for total, terms in product(totals, combinations(numbers[Role.SUM], 2)):
            paths = (*terms, total)
            for one, other, both in product(*(sizes[path] for path in paths)):
                if total not in terms and _is_close(one + other, both):
                    yield dict(zip(paths, (one, other, both), strict=True))


def _columns(sizes: Sizes) -> Iterator[Fit]:
    """A list's amounts, all read the same way, add up to a total beside the list."""
    columns, objects = defaultdict(list), _objects(sizes)
    for path in sizes:
        if len(path) >= 3 and isinstance(path[-2], int) and role_of(path) is Role.SUM:
            columns[path[:-2], path[-1]].append(path)
    for ((*owner, _), _), paths in columns.items():
        totals = [path for path in objects[tuple(owner)][Role.SUM] if "total" in name_of(path)]
        for choose, total in product((min, max), totals):
            column = {path: choose(sizes[path]) for path in paths}
            added = sum(column.values(), Decimal())
            yield from (column | {total: size} for size in sizes[total] if _is_close(added, size))
