// Keeps in touch with the service, and shows the view that the address names.

import { call, pause, Refusal, token } from "./api.js";
import { openBacktest } from "./backtest.js";
import { byId, fill, h } from "./dom.js";
import { moment, words } from "./format.js";
import { showLive } from "./live.js";

const POLL_MS = 500;
const MARKETS = {
  live: ["Live market"],
  replay: ["Replay", "These are past prices played again. Do not trade on them."],
  simulated: ["Simulated", "These prices are made up, and are no evidence of profit."],
};

let signals = null;
let failure = null;
let shown = null;

function show() {
  const locked = failure?.status === 401;
  const view = location.hash === "#backtest" ? "backtest" : "live";
  byId("unlock").hidden = !locked;
  byId("wrong-token").hidden = !token.get();
  for (const name of ["live", "backtest"]) {
    byId(`${name}-view`).hidden = locked || !signals || name !== view;
    const link = document.querySelector(`nav [href="#${name}"]`);
    link.setAttribute("aria-current", name === view ? "page" : "false");
  }
  byId("live-view").classList.toggle("lost", Boolean(failure));
  fill(byId("notices"), locked ? [] : notices());
  document.title = title();
  if (!signals || failure) return;

  const badge = byId("market");
  badge.hidden = false;
  badge.className = `badge ${signals.market}`;
  fill(badge, MARKETS[signals.market][0]);
  if (view === "live") showLive(signals);
  else if (shown !== view) openBacktest();
  shown = view;
}

function title() {
  if (failure || !signals) return failure ? "Not connected · Pennant" : "Pennant";
  return `${words(signals.action)} · ${MARKETS[signals.market][0]} · Pennant`;
}

function notices() {
  const notice = (heading, text) => h("p.notice.warn", h("strong", `${heading}. `), text);
  const found = [];
  if (failure) {
    const cause = failure instanceof Refusal ? `${words(failure.message)}. ` : "";
    const age = signals ? `What you see is from ${moment(signals.as_of)}; do not act on it. ` : "";
    found.push(notice("Connection lost", `${cause}${age}Trying again.`));
  }
  if (signals) {
    const [heading, caution] = MARKETS[signals.market];
    if (caution) found.push(notice(heading, caution));
    found.push(...signals.warnings.map((warning) => notice("Warning", warning)));
  }
  return found;
}

async function refresh() {
  try {
    signals = await call("signals");
    failure = null;
  } catch (error) {
    failure = error;
  }
  show();
}

async function poll() {
  for (;;) {
    // One failed drawing must not leave an old signal on screen for good.
    if (failure?.status !== 401) await refresh().catch(reportError);
    await pause(failure || document.hidden ? 4 * POLL_MS : POLL_MS);
  }
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(event.target.token.value.trim());
  event.target.reset();
  refresh();
});
addEventListener("hashchange", show);
poll();
