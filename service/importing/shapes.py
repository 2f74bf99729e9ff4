"""Tables with no header. A column gets a role only if its figures bear that role out."""

import re
from collections.abc import Mapping
from itertools import permutations

import numpy as np

from pennant.service.importing.instants import NO_TIME, TIME_OF_DAY, sample_times
from pennant.service.importing.layouts import KNOWN, PRICES, Known
from pennant.service.importing.numbers import is_missing, mostly
from pennant.service.importing.sides import SIDE_ROLES, are_side_words, are_sides
from pennant.service.importing.table import Roles, Table
from pennant.strategy.arrays import Floats, Ints
from pennant.strategy.times import DAY

_GENTLE_STEP = 0.05
_SATOSHIS = 1e-6


def by_shape(table: Table, given: Mapping[str, int | None]) -> tuple[dict[str, int], Known]:
    """The known shape that the figures prove, or else only the time. `given` needs no proof."""
    chosen = {role: column for role, column in given.items() if column is not None}
    timed = {"time": chosen["close_time"]} if "close_time" in chosen else {}
    # A line may end with its delimiter.
    widths = {len(table.sample), len(table.sample) - (not any(table.sample[-1]))}
    fitting = []
    for known in KNOWN:
        roles = known.shape.split()
        if len(roles) in widths and re.match(known.stamp, table.sample[0][0]):
            own = {role: column for column, role in enumerate(roles) if role != "-"}
            own = {r: c for r, c in own.items() if r not in given and c not in chosen.values()}
            if _fits(table, own, timed | own | chosen):
                fitting.append((_bounded(table, own | chosen), own, known))
    best = [(own, known) for share, own, known in fitting if share == max(f[0] for f in fitting)]
    needed = (*PRICES, "volume", "price", "size")
    readings = {str([table.sample[own[r]] for r in needed if r in own]) for own, _ in best}
    return best[0] if len(readings) == 1 else (_time_column(table), Known(""))


def advice(table: Table) -> str | None:
    """The options that the figures point to, where they prove no known shape."""
    if not (time := _time_column(table)):
        return None
    times = _times(table, time)
    figures = [
        column
        for column in range(len(table.sample))
        if mostly(np.isfinite(table.numbers(column))) and not _is_near(table, column, times)
    ]
    if roles := _likely_candles(table, time, figures):
        reason = "Highs and lows bound a candle, and it opens near the last close"
    elif roles := _likely_ticks(table, figures):
        reason = "A price moves in small steps, and a size jumps about"
    else:
        return None
    flags = " ".join(f"--column {role}={column + 1}" for role, column in (time | roles).items())
    flags += " --column volume=none" * ("open" in roles and "volume" not in roles)
    return f"{reason}, which suggests {flags} (check that against the file's source)"


def volume_pair(table: Table, prices: Roles, columns: list[int]) -> dict[str, int]:
    """Find two volumes of which one is the other times the price, whatever they are called."""
    pairs = ({"volume": base, "quote_volume": quote} for base, quote in permutations(columns, 2))
    return next((pair for pair in pairs if _is_quote(table, {**prices, **pair})), {})


def is_cost(table: Table, price: int, size: int, cost: int) -> bool:
    product = table.numbers(price) * table.numbers(size)
    return mostly(np.isclose(table.numbers(cost), product, 1e-3, 0))


def is_few_steps(prices: Floats) -> bool:
    """Whether a coin costs only a few price steps, and so moves by a third or more at each."""
    levels = np.unique(prices[prices > 0])
    steps = levels / np.diff(levels, prepend=0).min(initial=np.inf)
    moves = np.abs(np.diff(np.searchsorted(levels, prices)))
    is_grid = np.allclose(steps, steps.round(), 0, 1e-3) and steps.max(initial=0) <= 12
    return bool(is_grid) and (moves <= 2).sum() >= 0.8 * len(moves)


def _is_quote(table: Table, roles: Roles) -> bool:
    """Whether the quote volume is the volume times the price."""
    low, high, base, quote = (
        table.numbers(roles[role]) for role in ("low", "high", "volume", "quote_volume")
    )
    return mostly(((quote >= base * low * 0.99) & (quote <= base * high * 1.01))[base > 0])


def _fits(table: Table, own: Roles, roles: Roles) -> bool:
    if "time" not in roles or not mostly((times := _times(table, roles)) != NO_TIME):
        return False
    if "date" in own and not TIME_OF_DAY.match(table.sample[roles["time"]][0]):
        return False
    if not all(_suits(table, role, column, times) for role, column in own.items()):
        return False
    if {"price", "size"} <= own.keys():
        price, size = table.numbers(own["price"]), np.abs(table.numbers(own["size"]))
        # Ids and flags in their places are proof enough, unless the figures say otherwise.
        is_wide = len(table.sample) > 4
        if _is_id(price) and len(price) >= 20 and 0 < _step(size) < _GENTLE_STEP:
            return False  # An id, and then the price.
        return _is_price_beside(price, size) or (is_wide and not 0 < _step(size) < _step(price) / 9)
    if not {*PRICES} <= roles.keys():
        return True
    if own.keys() & {*PRICES} and (_bounded(table, roles) < 0.6 or _is_backwards(table, roles)):
        return False
    return "volume" not in own or _volumes_add_up(table, roles)


def _suits(table: Table, role: str, column: int, times: Ints) -> bool:
    if role in SIDE_ROLES:
        return are_sides(role, table.sample[column])
    if role in ("time", "date", "id"):
        return True
    if _is_near(table, column, times):
        return role == "close_time"
    numbers = table.numbers(column)
    if np.isnan(numbers).any():
        numbers = numbers[[not is_missing(cell) for cell in table.sample[column]]]
    if role in ("first_id", "last_id", "trades"):  # Zeros, as in a thin market, prove nothing.
        return not numbers.any() or mostly(numbers[numbers != 0] % 1 == 0)
    return role != "close_time" and mostly(np.isfinite(numbers))


def _volumes_add_up(table: Table, roles: Roles) -> bool:
    low, high, volume = (table.numbers(roles[role]) for role in ("low", "high", "volume"))

    def is_price(figures: Floats) -> bool:
        return mostly(((figures >= low * 0.999) & (figures <= high * 1.001))[volume > 0])

    if "close_time" in roles:
        return True
    if not (volume > 0).any():  # Then no other column may count what was traded.
        others = roles.keys() & {"trades", "quote_volume"}
        return not any(np.nan_to_num(table.numbers(roles[role])).any() for role in others)
    if "vwap" in roles:
        return is_price(table.numbers(roles["vwap"]))
    if "quote_volume" in roles:
        return _is_quote(table, roles)
    if "trades" in roles:  # The last column may be the real volume, after a mean price or a cost.
        swapped = {**roles, "volume": roles["trades"], "quote_volume": roles["volume"]}
        return not _is_quote(table, swapped) and not (is_price(volume) and _step(volume) > 0)
    return True


def _bounded(table: Table, roles: Roles) -> float:
    """The share of candles that lie between their high and their low. Flat ones prove nothing."""
    if not {*PRICES} <= roles.keys():
        return 0
    prices = np.array([table.numbers(roles[role]) for role in PRICES])
    prices = prices[:, prices.max(axis=0) > prices.min(axis=0)]
    fits = (prices.max(axis=0) == prices[1]) & (prices.min(axis=0) == prices[2])
    return float(fits.mean()) if len(fits) else 1


def _misses(table: Table, roles: Roles) -> tuple[Floats, Floats]:
    """How far each open is from the close before it, and how far if the two were exchanged."""
    order = np.argsort(_times(table, roles), kind="stable")
    opens, closes = (table.numbers(roles[role])[order] for role in ("open", "close"))
    return np.abs(opens[1:] - closes[:-1]), np.abs(closes[1:] - opens[:-1])


def _is_backwards(table: Table, roles: Roles) -> bool:
    straight, crossed = _misses(table, roles)
    against, along = int((crossed < straight).sum()), int((straight < crossed).sum())
    is_exact = against >= 2 and not (crossed > 0).any()
    return is_exact or against - along > max(3, 3 * (against + along) ** 0.5)


def _step(figures: Floats) -> float:
    """The mean step from row to row, in logs. One odd row counts for little."""
    steps = np.abs(np.diff(np.log(figures[(figures > 0) & (figures < np.inf)])))
    return float(steps.clip(max=1).mean()) if len(steps) else 0


def _is_price_beside(price: Floats, size: Floats) -> bool:
    if np.array_equal(price, size) or (0 < np.nanmax(price) < _SATOSHIS and is_few_steps(price)):
        return True
    ours, theirs = _step(price), _step(size)
    if ours and theirs:
        return theirs > 1.5 * ours
    if not ours and not theirs:  # A run in which nothing moves has no return to get wrong.
        return len(price) >= 20
    # What never changes may be the price of a quiet market, or the size of a fixed lot.
    return 0 < ours < _GENTLE_STEP or theirs > _GENTLE_STEP


def _likely_candles(table: Table, time: Roles, figures: list[int]) -> dict[str, int]:
    windows = (figures[at : at + 4] for at in range(min(len(figures) - 3, 10)))
    orders = [
        dict(zip(PRICES, order, strict=True))
        for window in windows
        if mostly(np.ptp(span := [table.numbers(c) for c in window], 0) < np.min(span, 0))
        for order in permutations(window)
    ]
    prices = max(
        (order for order in orders if _bounded(table, order) >= 0.6),
        key=lambda o: (_bounded(table, o), -np.nansum(_misses(table, {**time, **o})[0])),
        default={},
    )
    if not prices:
        return {}
    rest = [column for column in figures if column not in prices.values()]
    if volumes := volume_pair(table, prices, rest[:6]):
        return prices | volumes
    rest = [c for c in rest if _bounded(table, prices | {"close": c}) < 0.9] or rest
    # A count of trades is whole, and a volume seldom is.
    rest.sort(key=lambda c: (not (table.numbers(c) % 1 > 0).any(), not table.numbers(c).any()))
    return prices | ({"volume": rest[0]} if rest else {})


def _is_id(numbers: Floats) -> bool:
    steps = np.diff(numbers)
    return not (numbers % 1).any() and bool((steps > 0).all() or (steps < 0).all())


def _likely_ticks(table: Table, figures: list[int]) -> dict[str, int]:
    if len(others := [column for column in figures if not _is_id(table.numbers(column))]) >= 2:
        figures = others
    if len(figures) < 2:
        return {}
    steps = {column: _step(np.abs(table.numbers(column))) for column in figures}
    price = min(figures, key=lambda column: steps[column] or _GENTLE_STEP)
    gaps = {c: np.abs(table.numbers(c) - table.numbers(price)) for c in figures if c != price}
    # An ask beside a bid is no size.
    sizes = [c for c in gaps if not mostly(gaps[c] < 0.02 * table.numbers(price))]
    sizes.sort(key=lambda column: not steps[column])
    if not sizes:
        return {}
    sizes = [a for a, b in permutations(sizes[:6], 2) if is_cost(table, price, a, b)] or sizes
    sides = [column for column, cells in enumerate(table.sample) if are_side_words(cells)]
    return {"price": price, "size": sizes[0]} | ({"side": sides[0]} if sides else {})


def _time_column(table: Table) -> dict[str, int]:
    timed = [c for c in range(min(len(table.sample), 20)) if mostly(table.times(c) != NO_TIME)]
    # Ten digits may be an id, so they come last.
    for column in sorted(timed, key=lambda c: len(table.sample[c][0].partition(".")[0]) == 10)[:1]:
        after = table.sample[column + 1 : column + 2]
        has_clock = after and TIME_OF_DAY.match(after[0][0])
        return {"date": column, "time": column + 1} if has_clock else {"time": column}
    return {}


def _times(table: Table, roles: Roles) -> Ints:
    return sample_times(table.stamps(roles))[1]


def _is_near(table: Table, column: int, times: Ints) -> bool:
    """Whether a column holds times too, as a candle's close does."""
    own = table.times(column)
    return mostly((own != NO_TIME) & (np.abs(own // DAY - times // DAY) <= 1))
