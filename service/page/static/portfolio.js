// The strategies that have capital, as one account.

import { attempt, nowAndThen } from "./api.js";
import { statusBadge } from "./decision.js";
import { byId, fill, h, header, risksCard, table, tile } from "./dom.js";
import { latestEvents, showEvents } from "./events.js";
import { change, moment, percent, plainTimes, plural, share, words } from "./format.js";
import { showBids, showHoldings } from "./orders.js";
import { drawWorth } from "./record.js";
import { holdUps, ranked, recordTiles } from "./standing.js";

let portfolio = null;

export function showPortfolio(latest) {
  portfolio = latest;
  const members = portfolio.strategies.filter((one) => one.capital > 0);
  fill(
    byId("plan"),
    h(
      "header.apart",
      h("small", `Portfolio at ${moment(portfolio.as_of)}`),
      statusBadge(portfolio.status),
    ),
    h("h1", plainTimes(portfolio.message)),
    members.flatMap((one) =>
      holdUps(one).map((text) => h("p.notice.warn", h("strong", `${words(one.name)}: `), text)),
    ),
  );
  showHoldings(byId("holdings"), portfolio);
  showBids(byId("bids"), portfolio, "your account");
  fill(byId("portfolio-risks"), risksCard(members.flatMap((one) => one.risks)));
  const coins = plural(Object.keys(portfolio.target_weights).length, "coin");
  fill(
    byId("portfolio-record"),
    recordTiles(portfolio),
    tile("Invested", percent(1 - portfolio.cash, 1), `In ${coins}`),
  );
  fill(
    byId("members"),
    header("Strategies", "Open one for its risks, checks and trades"),
    table(COLUMNS, ranked(portfolio.strategies)),
  );
  refresh(portfolio.last_event_id);
}

function brake({ brake: one }) {
  if (!one) return "None";
  return one.engaged ? h("strong.down", "On") : `Off, until ${percent(one.max_drawdown, 0)} down`;
}

// The risks above are those of the strategies with capital, so only they show returns here.
const funded = (cell) => (one) => (one.capital > 0 ? cell(one) : "");

const COLUMNS = [
  ["Strategy", ({ name }) => h("a", { href: `#strategy/${name}` }, words(name))],
  ["Capital", (one) => share(one.capital), ".number"],
  ["State", (one) => statusBadge(one.status) || (one.needs ? "Not buying" : "Running")],
  ["Brake", brake],
  ["Since the start", funded((one) => change(one.live?.net_return)), ".number"],
  ["Below its peak", funded((one) => percent(one.live?.drawdown, 1)), ".number"],
];

const refresh = nowAndThen(async () => {
  const strategy = "portfolio";
  const [performance, events] = await Promise.all([
    attempt(`performance?strategy=${strategy}`),
    latestEvents(strategy, portfolio.last_event_id),
  ]);
  if (events) showEvents(byId("changed"), events, { strategy });
  if (performance) drawWorth(byId("portfolio-worth"), performance);
});
