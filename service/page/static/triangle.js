// A position's return between its two closing lines.

import { signed } from "./format.js";
import { faded, line, plot, returnAxis } from "./plot.js";

/** `shape` has `profit_line`, `loss_line`, `apex_minutes`, `apex_return` and `path`. */
export function drawTriangle(element, shape, { paper = false, closed = false } = {}) {
  const { profit_line: top, loss_line: bottom, apex_minutes: apex, apex_return: tip, path } = shape;
  const [minutes, returns] = [0, 1].map((column) => path.map((point) => point[column]));
  const [now, value] = path.at(-1) ?? [0, 0];
  const at = (start, age) => tip + (start - tip) * Math.max(0, 1 - age / apex);

  plot(element, (colours) => {
    const ink = paper ? colours.paper : colours.ink;
    const strength = path.length ? 1 : 0.55;
    const edge = (start, colour) => [
      {
        ...line("", [0, apex, 0], [start, tip, 0], "transparent"),
        fill: "toself",
        fillcolor: faded(colour, 0.08 * strength),
        hoverinfo: "skip",
      },
      { ...line("", [0, apex], [start, tip], faded(colour, strength)), hoverinfo: "skip" },
    ];
    const label = (text, start, color, above) => ({
      text: `${text} ${signed(start)}`,
      x: apex * 0.3,
      y: at(start, apex * 0.3),
      xanchor: "left",
      yanchor: above ? "bottom" : "top",
      showarrow: false,
      font: { color },
      bgcolor: colours.card,
      yshift: above ? 2 : -2,
    });
    const gap = line("", [now, now], [at(top, now), at(bottom, now)], colours.held, { width: 1 });
    const dot = {
      x: [now],
      y: [value],
      mode: "markers",
      marker: {
        size: 10,
        color: ink,
        symbol: closed ? "square" : "circle",
        line: { color: colours.card, width: 2 },
      },
    };
    const data = [...edge(top, colours.up), ...edge(bottom, colours.down)];
    if (path.length) {
      data.push({ ...gap, hoverinfo: "skip" }, line("Return", minutes, returns, ink, { width: 2 }));
      data.push({ ...dot, hoverinfo: "skip", cliponaxis: false });
    }
    const layout = {
      showlegend: false,
      dragmode: false,
      xaxis: {
        range: [-apex * 0.01, Math.max(apex, now) * 1.04],
        ticksuffix: " min",
        hoverformat: ".1f",
      },
      yaxis: { ...returnAxis, nticks: 7 },
      annotations: [
        label("Stop-profit from", top, colours.up, true),
        label("Stop-loss from", bottom, colours.down, false),
      ],
    };
    return { data, layout };
  });
}
