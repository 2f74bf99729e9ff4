// The signals that have been issued.

import { attempt } from "./api.js";
import { fill, h, table } from "./dom.js";
import { exit, holdings, plural, prices, stamp, words } from "./format.js";

const SHOWN = 8;
const LOOK_BACK = 200;
const ACTIONS = {
  buy: ["strong.up", "▲ Buy"],
  sell: ["strong.down", "▼ Sell"],
  resize: ["strong", "◆ Rebalance"],
  fill: ["strong.up", "▲ Bid filled"],
  bids: ["span", "Bids set"],
  withdraw: ["span", "Bids withdrawn"],
};

const WITHDRAWALS = {
  stale_feed: "The feed is behind",
  stale_coin: "A coin’s prices cannot be fetched",
  halted: "A coin’s trading was halted",
  delisted: "A coin was delisted",
  settings: "The settings have changed",
};

const known = new Map();
const aboutBids = ({ action }) => action === "bids" || action === "withdraw";

/** Oldest first, or null if they cannot be read. Bids are renewed hourly, so only the last count. */
export async function latestEvents(strategy, newest) {
  const before = known.get(strategy) ?? [];
  const seen = before.at(-1)?.id ?? 0;
  if (seen === newest) return before;
  // Ids that have gone back are another journal's.
  const [kept, from] = seen < newest ? [before, seen] : [[], 0];
  const after = Math.max(from, newest - LOOK_BACK);
  const history = await attempt(
    `signals/history?strategy=${strategy}&after=${after}&limit=${Math.max(1, newest - after)}`,
  );
  if (!history) return null;
  const all = [...kept, ...history.events];
  const standing = all.findLast(aboutBids);
  const news = all.filter((one) => !aboutBids(one) || one === standing);
  // However many trades came at once, a follower needs them all.
  const latest = news.findLast((one) => !aboutBids(one))?.time;
  known.set(
    strategy,
    news.filter((one, at) => at >= news.length - SHOWN || one.time === latest),
  );
  return known.get(strategy);
}

function detail({ action, prices: paid, reason }) {
  if (action === "sell") return exit(reason);
  if (action === "withdraw") return WITHDRAWALS[reason];
  return action === "fill" ? `At ${prices(paid)}` : "";
}

export function showEvents(parent, events, { strategy, guarded }) {
  const coins = (event) =>
    aboutBids(event) ? plural(event.orders.length, "bid") : holdings(event.weights, 2);
  const columns = [
    ["Signal", ({ action, late }) => [h(...ACTIONS[action]), late && h("small", "late")]],
    ["Coins", (event) => [coins(event), h("small", detail(event))], ".wrap"],
    ["Time", (event) => stamp(event.time), ".wrap"],
    strategy === "portfolio" && ["Strategy", (event) => words(event.strategy)],
  ];
  const why = guarded ? " The guard lets a buy out only while the paper record earns it." : "";
  fill(
    parent,
    events.length ? table(columns, events.toReversed()) : h("p.empty", `None yet.${why}`),
  );
}
