// What to hold, and which bids to rest.

import { fill, h, header, table } from "./dom.js";
import { moment, percent, plural, price, share, words } from "./format.js";

const meter = (part) => h("span.meter", { style: `--full: ${(100 * part).toFixed(1)}%` });

const haltedMark = () => [" ", h("span.down", "Halted: cannot be sold")];

export function showHoldings(parent, portfolio) {
  const { target_weights: weights, cash, positions, decided, halted } = portfolio;
  const holders = (coin) => {
    const names = positions.filter((one) => coin in one.weights).map((one) => words(one.strategy));
    return [...new Set(names)].join(", ");
  };
  const coins = Object.entries(weights).sort((a, b) => b[1] - a[1]);
  const rows = [
    ...coins.map(([coin, weight]) => [coin, weight, holders(coin)]),
    ["Cash", cash, ""],
  ];
  const columns = [
    ["Coin", ([name]) => [h("strong", name), halted.includes(name) && haltedMark()]],
    ["Share", ([, weight]) => percent(weight, 1), ".number"],
    ["", ([, weight]) => meter(weight), ".stretch"],
    coins.length > 0 && ["Held for", ([, , names]) => names],
  ];
  fill(
    parent,
    header("What to hold", "As shares of your account"),
    decided
      ? table(columns, rows)
      : h("p.empty", "Not decided yet. Keep what you hold until it is."),
  );
}

export function showBids(parent, { orders, market }, whole) {
  // A live price is on the exchange's grid, and a user may type it in, so it is given in full.
  const digits = market === "live" ? 12 : 6;
  const ends = new Set(orders.map((order) => order.valid_until));
  const level = (heading, name) =>
    orders.some((order) => order[name] != null) && [
      heading,
      (order) => price(order[name]),
      ".number",
    ];
  const columns = [
    ["Coin", (order) => h("strong", order.symbol)],
    ["Buy at", (order) => price(order.price, digits), ".number"],
    ["Spend", (order) => share(order.weight), ".number"],
    ends.size > 1 && ["Cancel at", (order) => moment(order.valid_until), ".number"],
    level("Target", "target_price"),
    level("Stop", "stop_price"),
  ];
  const total = share(orders.reduce((sum, order) => sum + order.weight, 0));
  const until = ends.size === 1 && [
    " Cancel at ",
    h("strong.whole", moment([...ends][0])),
    " unless renewed.",
  ];
  const summary = `${plural(orders.length, "limit buy")} for ${total} of ${whole}, paid from the cash.`;
  const body = [h("p", summary, until), table(columns, orders)];
  fill(
    parent,
    header("Bids to rest", orders.length > 0 && "Cancel any other"),
    orders.length ? body : h("p.empty", "None. Cancel any that you have."),
  );
}
