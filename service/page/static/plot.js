// Plotly in the page's colours.

import { byId, h } from "./dom.js";

const RETRY_MS = 2000;
const COLOURS = "ink muted line card up down paper held teal rose olive".split(" ");
const figures = new WeakMap();
const drawn = new WeakMap();
const resized = new ResizeObserver((entries) => {
  for (const { target } of entries) render(target);
});

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", renderAll);

function renderAll() {
  for (const element of document.querySelectorAll(".chart")) {
    if (figures.has(element)) render(element);
  }
}

/** Plotly is nearly 5 MB of script, so it is fetched for the first chart and nothing else waits. */
function loadPlotly() {
  if (byId("plotly")) return;
  const onerror = ({ target }) =>
    setTimeout(() => {
      target.remove();
      loadPlotly();
    }, RETRY_MS);
  const src = "plotly/plotly.min.js";
  document.head.append(h("script", { id: "plotly", src, onload: renderAll, onerror }));
}

/** `figure(colours, narrow)` gives `{data, layout}`, and is asked again when either changes. */
export function plot(element, figure) {
  figures.set(element, figure);
  resized.observe(element);
  render(element);
}

/** Frees the charts inside an element that is about to be emptied. */
export function discardPlots(parent) {
  for (const element of parent.querySelectorAll(".chart")) {
    resized.unobserve(element);
    window.Plotly?.purge(element);
  }
}

function render(element) {
  const { clientWidth: width, clientHeight: height } = element;
  if (!width) return;
  if (!window.Plotly) return loadPlotly();
  const narrow = width < 480;
  const style = getComputedStyle(element);
  const colours = Object.fromEntries(COLOURS.map((c) => [c, style.getPropertyValue(`--${c}`)]));
  const { data, layout } = figures.get(element)(colours, narrow);
  // On a touch screen a drag must scroll the page, not zoom the chart.
  const fixedrange = matchMedia("(pointer: coarse)").matches;
  const axis = {
    gridcolor: colours.line,
    zeroline: false,
    automargin: true,
    fixedrange,
    ticklabelstandoff: 6,
  };
  const across = { showgrid: false, spikethickness: -1, tickangle: 0, nticks: narrow ? 5 : 8 };
  const axes = {
    xaxis: { ...axis, ...across, ...layout.xaxis },
    yaxis: { ...axis, fixedrange: true, ...layout.yaxis },
    yaxis2: { ...axis, fixedrange: true, ...layout.yaxis2 },
  };
  const common = {
    width,
    height,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { family: style.fontFamily, size: 12, color: colours.muted },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    hovermode: "x unified",
    hoverlabel: { bgcolor: colours.card, bordercolor: colours.line, font: { color: colours.ink } },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
    dragmode: fixedrange ? false : "zoom",
    uirevision: "kept",
  };
  const figure = { data, layout: { ...common, ...layout, ...axes } };
  // Polling mostly brings the same figure, and Plotly would draw it all again.
  const text = JSON.stringify(figure);
  if (text === drawn.get(element)) return;
  Plotly.react(element, { ...figure, config: { displayModeBar: false } });
  drawn.set(element, text);
}

export const line = (name, x, y, color, style = {}) => ({
  name,
  x,
  y,
  mode: "lines",
  line: { color, width: 1.75, ...style },
});

export function faded(colour, alpha) {
  const channels = [1, 3, 5].map((at) => Number.parseInt(colour.slice(at, at + 2), 16));
  return `rgba(${channels},${alpha})`;
}

/** Words in place of a chart that has nothing to show yet. */
export const blank = (text) => ({
  data: [],
  layout: {
    xaxis: { visible: false },
    yaxis: { visible: false },
    annotations: [{ text, xref: "paper", yref: "paper", showarrow: false, font: { size: 14 } }],
  },
});

export const axisTitle = (text) => ({ text, font: { size: 12 }, standoff: 10 });
export const returnAxis = { tickformat: "+.2~%", hoverformat: "+.2%", labelalias: { "+0%": "0%" } };
const asReturns = (worth) => worth.map((value) => value - 1);

/** Returns above drawdowns. A curve is `{name, times, worth, drawdown, colour, style}`, or false. */
export function drawCurves(element, curves) {
  const shown = curves.filter((curve) => curve?.times?.length > 1);
  plot(element, (colours, narrow) => {
    if (!shown.length) return blank("Nothing to show yet");
    const data = shown.flatMap(({ name, times, worth, drawdown, colour, style }) => {
      const falls = drawdown.map((fall) => -fall);
      return [
        { ...line(name, times, asReturns(worth), colours[colour], style), legendgroup: name },
        {
          ...line(name, times, falls, colours[colour], { ...style, width: 1 }),
          yaxis: "y2",
          fill: "tozeroy",
          fillcolor: faded(colours[colour], 0.07),
          legendgroup: name,
          showlegend: false,
        },
      ];
    });
    // Left to itself, an axis of nothing but zeros runs from −100% to +100%.
    const flat = shown.every(({ drawdown }) => !drawdown.some(Boolean)) && { range: [-0.01, 0] };
    const layout = {
      xaxis: { anchor: "y2", nticks: narrow ? 3 : 8 },
      yaxis: { ...returnAxis, domain: [0.34, 1], title: axisTitle("Return") },
      yaxis2: {
        ...returnAxis,
        ...flat,
        domain: [0, 0.26],
        nticks: 4,
        title: axisTitle("Drawdown"),
      },
    };
    return { data, layout };
  });
}
