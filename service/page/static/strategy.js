// One strategy: its signals as they come, and the slower facts around them.

import { attempt, nowAndThen } from "./api.js";
import { drawCandles, showCoins } from "./candles.js";
import { showChecks, showDecision, showVitals } from "./decision.js";
import { byId, fill, h, risksCard } from "./dom.js";
import { latestEvents, showEvents } from "./events.js";
import { words } from "./format.js";
import { showBids } from "./orders.js";
import { openPositions, showPosition } from "./position.js";
import { drawWorth, showTrades } from "./record.js";
import { brakeTile, holdUps, ranked, recordTiles } from "./standing.js";

const BARS = 180;
const UNCHECKED = "Its guard is off and it has no brake, so losses never stop its buys.";

let signals = null;
let settings = null;
let chosen = null;

export function showStrategy(latest, { strategies }) {
  if (latest.strategy !== signals?.strategy) forget();
  signals = latest;
  const tab = ({ name }) =>
    h(
      "a",
      { href: `#strategy/${name}`, "aria-current": name === signals.strategy ? "page" : "false" },
      words(name),
    );
  fill(byId("strategies"), ranked(strategies).map(tab));
  const own = strategies.find((one) => one.name === signals.strategy);
  byId("strategy-view").classList.toggle("off", own.status === "off");
  fill(
    byId("standing"),
    risksCard(own.risks),
    holdUps(own).map((text) => !signals.message.includes(text) && h("p.notice.warn", text)),
    own.status !== "off" && !signals.guarded && !own.brake && h("p.notice.warn", UNCHECKED),
    h("div.tiles", recordTiles(own), brakeTile(own.brake)),
  );
  byId("own-bids").hidden = !signals.orders.length;
  showBids(byId("own-bids"), signals, "this strategy’s equity");
  showDecision(signals);
  showChecks(byId("checks"), signals);
  showVitals(signals);
  showQuickParts();
}

/** Nothing of the last strategy may stand under this one's name. */
function forget() {
  settings = null;
  for (const id of ["events", "recent"]) fill(byId(id));
  drawWorth(byId("worth"), null);
  drawCandles(null);
}

function showQuickParts() {
  showPosition(signals, settings);
  showCoins(signals, coin());
  refresh(`${signals.strategy} ${signals.last_event_id} ${signals.bare.position?.id} ${coin()}`);
}

/** The one that the user picked; until then, the largest holding. */
function coin() {
  if (chosen in signals.forecasts) return chosen;
  const held = openPositions(signals)
    .flatMap((one) => Object.entries(one.weights))
    .sort((a, b) => b[1] - a[1]);
  const pressed = byId("coins").querySelector("[aria-pressed=true]")?.value;
  const candidates = [held[0]?.[0], pressed, Object.keys(signals.forecasts)[0]];
  return candidates.find((one) => one in signals.forecasts);
}

const refresh = nowAndThen(async () => {
  const [{ strategy }, symbol] = [signals, coin()];
  const [chart, performance, events, current] = await Promise.all([
    symbol && attempt(`chart?${new URLSearchParams({ strategy, symbol, bars: BARS })}`),
    attempt(`performance?strategy=${strategy}`),
    latestEvents(strategy, signals.last_event_id),
    attempt(`settings?strategy=${strategy}`),
  ]);
  if (strategy !== signals.strategy) return;
  settings = current?.settings ?? settings;
  // They come in the order in which they were bought.
  performance?.trades.sort((a, b) => Date.parse(a.exit_time) - Date.parse(b.exit_time));
  if (events) showEvents(byId("events"), events, signals);
  if (performance) {
    drawWorth(byId("worth"), performance, signals.guarded);
    showTrades(performance.trades, signals);
    byId("on-paper").hidden = performance.trades.every((trade) => trade.real);
  }
  drawCandles(chart, performance?.trades ?? [], signals);
});

byId("coins").addEventListener("click", (event) => {
  chosen = event.target.value ?? chosen;
  showQuickParts();
});
