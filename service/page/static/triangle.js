// A position's return between its closing lines, or as many of them as its exit has.

import { signed } from "./format.js";
import { faded, line, plot, returnAxis } from "./plot.js";

const UNITS = [
  [4320, 1440, " d"],
  [240, 60, " h"],
  [0, 1, " min"],
];

/**
 * `shape` has `path`, and `profit_line`, `loss_line`, `apex_minutes` and `apex_return`, any of which
 * may be null. `signalled` is the minute of the sell signal, and `lines` are where the two are now.
 */
export function drawTriangle(element, shape, { paper, closed, signalled, lines = [] } = {}) {
  const { apex_minutes: apex, apex_return: tip, path } = shape;
  // After a resize the lines apply to what is still held, and the path is the whole trade's.
  const [top, bottom] = shape.resized ? [] : [shape.profit_line, shape.loss_line];
  const span = Math.max(apex ?? 0, path.at(-1)?.[0] ?? 0) || 1;
  const [, unit, ticksuffix] = UNITS.find(([least]) => span > least);
  const ages = path.map(([minutes]) => minutes / unit);
  const returns = path.map(([, value]) => value);
  const [now, end] = [ages.at(-1), (apex ?? span) / unit];
  const closes = apex != null && tip != null && !shape.resized;
  const at = (start, age) => (closes ? tip + (start - tip) * (1 - age / end) : start);

  plot(element, (colours) => {
    const ink = paper ? colours.paper : colours.ink;
    const strength = path.length ? 1 : 0.55;
    const edges = [
      ["Take-profit", top, colours.up, true],
      ["Stop-loss", bottom, colours.down, false],
    ].filter(([, start]) => start != null);
    const edge = ([, start, colour]) => [
      {
        ...line("", [0, end, end, 0], [start, at(start, end), closes ? tip : 0, 0], "transparent"),
        fill: "toself",
        fillcolor: faded(colour, 0.08 * strength),
        hoverinfo: "skip",
      },
      {
        ...line("", [0, end], [start, at(start, end)], faded(colour, strength)),
        hoverinfo: "skip",
      },
    ];
    const label = ([text, start, color, above]) => ({
      text: `${text} from ${signed(start)}`,
      x: end * 0.3,
      y: at(start, end * 0.3),
      xanchor: "left",
      yanchor: above ? "bottom" : "top",
      showarrow: false,
      font: { color },
      bgcolor: colours.card,
      yshift: above ? 2 : -2,
    });
    const data = edges.flatMap(edge);
    if (path.length) {
      const levels = [...lines.filter((level) => level != null), returns.at(-1)];
      const gap = line("", Array(levels.length).fill(now), levels, colours.held, { width: 1 });
      data.push({ ...gap, hoverinfo: "skip" }, line("Return", ages, returns, ink, { width: 2 }), {
        x: [now],
        y: [returns.at(-1)],
        mode: "markers",
        marker: {
          size: 10,
          color: ink,
          symbol: closed ? "square" : "circle",
          line: { color: colours.card, width: 2 },
        },
        hoverinfo: "skip",
        cliponaxis: false,
      });
    }
    const moments = [
      ["Sell signal", signalled, "bottom"],
      ["Time limit", closes ? null : apex, "top"],
    ].filter(([, minutes]) => minutes != null);
    const mark = ([text, minutes, side]) => ({
      type: "line",
      ...{ x0: minutes / unit, x1: minutes / unit, y0: 0, y1: 1, yref: "paper" },
      line: { color: colours.held, width: 1, dash: "2,3" },
      label: {
        text,
        textangle: 0,
        textposition: side === "top" ? "end" : "start",
        xanchor: minutes > span / 4 ? "right" : "left",
        yanchor: side,
        font: { color: colours.muted },
      },
    });
    const layout = {
      showlegend: false,
      dragmode: false,
      xaxis: {
        range: [(-span * 0.01) / unit, (span * 1.04) / unit],
        ticksuffix,
        hoverformat: ".1f",
      },
      yaxis: { ...returnAxis, nticks: 7 },
      annotations: edges.map(label),
      shapes: moments.map(mark),
    };
    return { data, layout };
  });
}
