// The strategies that have capital, as one account, in the user's money.

import { showAccount } from "./account.js";
import { nowAndThen, read } from "./api.js";
import { statusBadge } from "./decision.js";
import { byId, each, fill, h, header, table, tile } from "./dom.js";
import { historyReader, summary } from "./events.js";
import {
  change,
  clock,
  minutesBetween,
  moment,
  money,
  percent,
  plural,
  share,
  words,
} from "./format.js";
import { bidsToRest, showHoldings, showOrders } from "./orders.js";
import { prose } from "./prose.js";
import { drawWorth } from "./record.js";
import { dialCard, riskNotices, worstHour } from "./risk.js";
import { isDue, isPerpetual, opensNothing, ordersFor, targets, withoutBots } from "./sizes.js";
import { brakeState, holdUps, ranked, recordTiles, strayed, yearsCard } from "./standing.js";
import { lastVisit, recall, remember } from "./visitor.js";

const MOST_NEWS = 1000;
const SALE_MINUTES = 60;
const CHART_DELAY_MS = 5000;
const history = historyReader(byId("changed"), "what has changed");
const latestSignals = historyReader(byId("bid-sales"), "the latest signals");

let [portfolio, followed, visit, totals] = [null, null, null, {}];

export function showPortfolio(latest) {
  const user = recall(latest.market);
  if (!portfolio) byId("risk-list").open = !user.risksRead;
  portfolio = latest;
  followed = user.byHand ? withoutBots(portfolio) : portfolio;
  visit = lastVisit(user, sight());
  const whole = followed === portfolio;
  const members = followed.strategies.filter((one) => one.capital > 0);
  // While the whole is stopped, each strategy would only say the same again.
  const troubled = members.filter(
    (one) => !opensNothing(portfolio) || one.status !== "ok" || one.brake?.engaged,
  );
  const orders = user.size && portfolio.decided ? ordersFor(followed, user) : [];
  const due = orders.filter(isDue).length;
  fill(
    byId("plan"),
    h(
      "header.apart",
      h("small", `Portfolio at ${moment(portfolio.as_of)}`),
      statusBadge(portfolio.status),
    ),
    h("h1", headline(due, orders, user)),
    // The service’s line is for an account that is in step with the whole portfolio.
    whole && !due && h("p", prose(portfolio.message)),
    riskNotices(portfolio),
    strayed(portfolio),
    troubled.flatMap((one) =>
      holdUps(one).map((text) =>
        h("p.notice.warn", h("strong", `${words(one.name)}: `), prose(text)),
      ),
    ),
  );
  showAccount(portfolio, followed, user, visit, () => showPortfolio(portfolio));
  fill(byId("worst-hour"), worstHour(portfolio, followed, user.size));
  fill(
    byId("portfolio-risks"),
    each("li", [...new Set(members.flatMap((one) => one.risks))].map(prose)),
  );
  byId("away").hidden = !visit;
  fill(byId("away-since"), visit && `Since your last visit, ${moment(visit.time)}`);
  showOrders(byId("orders"), orders, followed);
  byId("placed").ariaDisabled = !due;
  showHoldings(byId("holdings"), followed, user.size);
  byId("bids").hidden = !whole && !followed.orders.length;
  const column = byId(followed.orders.length ? "left" : "right");
  if (!column.contains(byId("holdings"))) column.append(byId("holdings"));
  byId("not-yours").hidden = whole;
  fill(byId("bids"), bidsToRest(followed, portfolio, "your account", user.size));
  fill(byId("portfolio-record"), recordTiles(portfolio), fundingTile(user.size));
  fill(byId("dial"), dialCard(portfolio, user.size));
  fill(byId("years"), yearsCard(portfolio));
  fill(
    byId("members"),
    header("Strategies", "Open one for its risks, checks and trades"),
    table(COLUMNS, ranked(portfolio.strategies)),
  );
  refresh(`${portfolio.last_event_id} ${visit?.id} ${user.byHand}`);
}

/** What a later visit needs to know of this one. */
const sight = () => ({
  id: portfolio.last_event_id,
  time: portfolio.as_of,
  began: portfolio.live?.since,
  targets: targets(followed).map(({ positions: _, ...target }) => target),
  bidsEnd: followed.orders[0]?.sell_by,
});

function headline(due, orders, { size, held }) {
  if (!portfolio.decided) return "Keep what you hold.";
  // A small account goes without the coins that are under the smallest order.
  const coins = targets(followed).filter((one) => one.weight && (!size || held[one.symbol])).length;
  const noun = isPerpetual(portfolio) ? "position" : "coin";
  let first = coins ? `Hold ${plural(coins, noun)}` : "Stay in cash";
  if (due) first = `Place ${plural(due, "order")}`;
  else if (orders.some((one) => one.waits)) first = "Place no orders for now";
  const bids = followed.orders.length;
  return `${first}${bids ? `, and rest ${plural(bids, "bid")}` : ""}.`;
}

function fundingTile(size) {
  if (!isPerpetual(portfolio)) return null;
  const funding = totals.funding ?? 0;
  const yours = size
    ? `: ${money(Math.abs(funding) * size)} ${portfolio.quote} on your account`
    : "";
  return tile(
    "Funding since the start",
    change(funding, funding && Math.abs(funding) < 0.0001 ? 4 : 2),
    `${funding < 0 ? "Paid" : "Received"}${yours}. It is part of the return`,
  );
}

// The risks above are those of the strategies with capital, so only they show returns here.
const funded = (cell) => (one) => (one.capital > 0 ? cell(one) : "");

const heldBack = () => (isPerpetual(portfolio) ? "Opening nothing" : "Not buying");

const COLUMNS = [
  [
    "Strategy",
    (one) => [h("a", { href: `#strategy/${one.name}` }, words(one.name)), h("small", one.summary)],
    ".wrap",
  ],
  ["Capital", (one) => share(one.capital), ".number"],
  ["State", (one) => statusBadge(one.status) || (one.needs ? heldBack() : "Running")],
  ["Brake", (one) => brakeState(one.brake)],
  ["Since the start", funded((one) => change(one.live?.net_return)), ".number"],
  ["Below its peak", funded((one) => percent(one.live?.drawdown, 1)), ".number"],
];

// The chart is far down the page, and drawing it first would hold up the orders at the top.
const chartDue = new Promise((resolve) => {
  const notice = (entries) => entries.some((one) => one.isIntersecting) && resolve();
  new IntersectionObserver(notice).observe(byId("portfolio-worth"));
  setTimeout(resolve, CHART_DELAY_MS);
});

const refresh = nowAndThen(async () => {
  const [strategy, since, before] = ["portfolio", visit, portfolio.last_event_id + 1];
  const limit = Math.min(MOST_NEWS, before - since?.id);
  const [performance, events, latest] = await Promise.all([
    read(`performance?strategy=${strategy}`, byId("portfolio-worth"), "the record"),
    since && history({ strategy, before, limit, bids: false }),
    latestSignals({ strategy, before, limit: 200, bids: false }),
  ]);
  if (latest) showBidSales(latest.filter(isFollowed));
  if (events)
    showNews(
      events.filter((one) => one.id > since.id),
      since,
    );
  if (performance) chartDue.then(() => drawWorth(byId("portfolio-worth"), performance));
  totals = performance?.cash_flow_totals ?? totals;
});

const isFollowed = (event) => followed.strategies.some(({ name }) => name === event.strategy);

/** What bids have bought is not among the user's holdings, so no order in the list sells it. */
function showBidSales(events) {
  const sales = events.filter(
    (one) =>
      one.from_bid &&
      one.effect === "close" &&
      minutesBetween(one.time, portfolio.as_of) < SALE_MINUTES,
  );
  const coins = [...new Set(sales.flatMap((one) => Object.keys(one.weights)))];
  fill(
    byId("bid-sales"),
    sales.length > 0 &&
      h(
        "p.notice.warn",
        h("strong", "If your earlier bids filled, sell what they bought. "),
        `The portfolio sold these by ${clock(sales.at(-1).time)}: ${coins.join(", ")}.`,
      ),
  );
}

function showNews(events, { bidsEnd }) {
  const own = events.filter(isFollowed);
  const ended = followed === portfolio && Date.parse(bidsEnd) <= Date.parse(portfolio.as_of);
  fill(
    byId("changed"),
    own.length ? summary(own) : h("p.muted", "No trades."),
    events.length === MOST_NEWS &&
      h("small", `These are only the latest ${plural(MOST_NEWS, "signal")}.`),
    ended &&
      h(
        "p.notice",
        "The bids that you saw ended at ",
        h("span.whole", moment(bidsEnd)),
        ". Cancel any that still rest, and sell whatever they bought.",
      ),
  );
}

byId("risk-list").addEventListener("toggle", ({ target }) => remember({ risksRead: !target.open }));
