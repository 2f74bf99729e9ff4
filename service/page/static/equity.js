// Where a backtest's money went.

import { card, h, paperBadge } from "./dom.js";
import { percent, signed } from "./format.js";
import { asReturns, axisTitle, faded, line, plot, returnAxis } from "./plot.js";

export function equityCard({ equity, guarded }, previous) {
  const label = "Return and drawdown against the benchmarks";
  const chart = h("div.chart", { id: "equity", role: "img", "aria-label": label });
  plot(chart, (colours) => {
    const curves = [
      ["Buy and hold", equity, "buy_and_hold", colours.held, { width: 1.25 }],
      guarded && ["Bare rule, on paper", equity, "bare", colours.paper, { dash: "4,2" }],
      previous && ["Previous run", previous.equity, "strategy", colours.ink, { dash: "1,3" }],
      ["Signals", equity, "strategy", colours.up, { width: 2.25 }],
    ];
    const data = curves.filter(Boolean).flatMap(([name, run, key, colour, style]) => {
      const falls = run[key].drawdown.map((fall) => -fall);
      return [
        { ...line(name, run.times, asReturns(run[key].worth), colour, style), legendgroup: name },
        {
          ...line(name, run.times, falls, colour, { ...style, width: 1 }),
          yaxis: "y2",
          fill: "tozeroy",
          fillcolor: faded(colour, 0.07),
          legendgroup: name,
          showlegend: false,
        },
      ];
    });
    const layout = {
      xaxis: { anchor: "y2" },
      yaxis: { ...returnAxis, domain: [0.34, 1], title: axisTitle("Return") },
      yaxis2: { ...returnAxis, domain: [0, 0.26], nticks: 4, title: axisTitle("Drawdown") },
    };
    return { data, layout };
  });
  return card("Equity and drawdown", "After costs", chart);
}

export function costsCard({ summary, bare }) {
  const title = "Gross, costs and net";
  const book = summary.trades ? summary : bare;
  if (!book.trades) return card(title, null, h("p.empty", "No trades, so no costs."));
  const { gross_return: gross, net_return: net, break_even_fee: fee } = book;
  const chart = h("div.chart.short", { role: "img", "aria-label": title });
  plot(chart, (colours) => {
    const sizes = [gross, net - gross, net];
    const colour = (value) => (value > 0 ? colours.up : colours.down);
    const bars = {
      type: "bar",
      x: ["Gross", "Costs", "Net"].map((name, at) => `${name}<br><b>${signed(sizes[at])}</b>`),
      y: sizes,
      base: [0, gross, 0],
      width: 0.5,
      marker: { color: [colour(gross), colours.held, colour(net)], cornerradius: 3 },
    };
    const layout = {
      hovermode: false,
      dragmode: false,
      xaxis: { tickfont: { size: 13, color: colours.ink } },
      yaxis: { ...returnAxis, nticks: 6, zeroline: true, zerolinecolor: colours.held },
    };
    return { data: [bars], layout };
  });
  const even =
    fee > 0
      ? `It breaks even at a fee of ${percent(fee, 3)} a side.`
      : "It loses even with no fee.";
  return card(
    title,
    book === summary ? null : ["The bare rule’s ", paperBadge()],
    chart,
    h("p.muted", "Costs are fees, spread and slippage.", fee != null && ` ${even}`),
  );
}
