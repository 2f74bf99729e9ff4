// Returns above, and drawdowns below.

import { asReturns, axisTitle, blank, faded, line, plot, returnAxis } from "./plot.js";

/** A curve has `name`, `times`, `worth`, `drawdown`, `colour` and `style`, or is left out. */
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
