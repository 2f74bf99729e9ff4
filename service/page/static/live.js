// The live view: the signals as they come, and the slower facts around them.

import { attempt } from "./api.js";
import { drawCandles, showCoins } from "./candles.js";
import { showDecision, showVitals } from "./decision.js";
import { byId } from "./dom.js";
import { showPosition } from "./position.js";
import { drawWorth, showEvents, showTrades } from "./record.js";

const SLOW_MS = 2000;
const BARS = 180;
const EVENTS = 8;

let signals = null;
let settings = null;
let performance = null;
let chosen = null;
let due = 0;
let seen = null;

export function showLive(latest) {
  signals = latest;
  showDecision(signals);
  showVitals(signals);
  showPosition(signals, settings?.rule, performance?.trades.at(-1));
  showCoins(signals, coin());
  const moved = `${signals.last_event_id} ${signals.bare.position?.id} ${coin()}`;
  if (due < Infinity && (moved !== seen || Date.now() >= due) && !document.hidden) {
    seen = moved;
    due = Infinity;
    refreshTheRest().finally(() => {
      due = Date.now() + SLOW_MS;
    });
  }
}

/** The one that the user picked; until then, the largest holding. */
function coin() {
  if (chosen in signals.forecasts) return chosen;
  const position = signals.position ?? signals.bare.position;
  const held = Object.entries(position?.weights ?? {}).sort((a, b) => b[1] - a[1]);
  const pressed = byId("coins").querySelector("[aria-pressed=true]")?.value;
  const candidates = [held[0]?.[0], pressed, Object.keys(signals.forecasts)[0]];
  return candidates.find((one) => one in signals.forecasts);
}

async function refreshTheRest() {
  const symbol = coin();
  const [chart, record, history, current] = await Promise.all([
    symbol && attempt(`chart?${new URLSearchParams({ symbol, bars: BARS })}`),
    attempt("performance"),
    attempt(`signals/history?after=${Math.max(0, signals.last_event_id - EVENTS)}`),
    attempt("settings"),
  ]);
  settings = current?.settings ?? settings;
  performance = record ?? performance;
  if (history) showEvents(history.events.slice(-EVENTS), signals);
  if (performance) {
    drawWorth(performance, signals.guarded);
    showTrades(performance.trades);
  }
  drawCandles(chart, performance?.trades ?? [], signals);
}

byId("coins").addEventListener("click", (event) => {
  chosen = event.target.value ?? chosen;
  showLive(signals);
});
