// Shares by group, and along a number or a date. A factor's lines are [share, lower, upper].

// The gap between the highest lower end and the lowest upper one, which noise does not widen.
const gap = (lines) => Math.max(...lines.map((line) => line[1] ?? 0)) - Math.min(...lines.map((line) => line[2] ?? 1));

// It names the period with the highest mean, and the curve's peak only if that is next to it.
function peakSummary({ places, labels, periods, periodLabels }, lines, means) {
  if (periods.length < 2) return "No clear peak";
  const highest = (values) => values.indexOf(Math.max(...values));
  const best = highest(means);
  const peak = highest(lines.map(([share]) => share));
  const [from, to] = periodLabels[best];
  const span = best === 0 ? `up to ${to}` : best === means.length - 1 ? `from ${from} on` : from === to ? `at ${to}` : `from ${from} to ${to}`;
  const agrees = periods[best][0] < (places[peak + 1] ?? Infinity) && (places[peak - 1] ?? -1) < periods[best][1];
  const verdict = gap(lines) <= 0 ? "No clear peak. " : agrees ? `Highest at about ${labels[peak]}. ` : "";
  return `${verdict}The highest mean is ${percent(means[best])}, ${span}`;
}

function curve(comparison, lines, means) {
  const highest = Math.max(1e-9, ...means, ...lines.flat());
  const height = (share) => 1 - (0.98 * share) / highest;
  const points = (part) => lines.map((line, at) => `${comparison.places[at]},${height(line[part] ?? line[0])}`);
  const scale = (side, marks) => html("div", { class: `scale quiet ${side}` }, marks.map((mark) => html("span", {}, mark)));
  const summary = peakSummary(comparison, lines, means);
  return [
    html(
      "div",
      { class: "chart share" },
      scale("up", ["0%", percent(highest / 2), percent(highest)]),
      svg(
        "svg",
        { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": summary },
        svg("polygon", { points: [...points(1), ...points(2).reverse()].join(" ") }),
        comparison.periods.map(([x1, x2], at) => svg("line", { x1, x2, y1: height(means[at]), y2: height(means[at]) })),
        svg("polyline", { points: points(0).join(" ") }),
      ),
      scale("along", [comparison.labels[0], comparison.labels.at(-1)]),
    ),
    quiet(`${summary}.`),
  ];
}

function sharesFigure(comparison, { layer, number }) {
  const lines = comparison.layers[layer][number];
  if (comparison.places) return curve(comparison, lines, comparison.means[layer][number]);
  const row = (line, at) => [html("bdi", {}, comparison.labels[at]), ...line.filter((value) => value !== null)];
  return barTable(lines.map(row), { class: "groups" }, 95);
}

function legend(comparison) {
  const isLone = Object.values(comparison.layers[0])[0].some(([, lower]) => lower === null);
  return [
    "With 95% intervals",
    isLone ? ", except where a single cluster decides the share. " : ". ",
    comparison.places && "Dashes are the means of periods. ",
  ];
}

function comparisonPanels(factor) {
  return model.comparisons.map((comparison) => {
    const name = html("h3", {}, "Share by ", html("bdi", {}, comparison.name));
    return comparison.layers[factor.layer] && panel(name, sharesFigure(comparison, factor), quiet(legend(comparison)));
  });
}

function comparePage(which, layer) {
  if (!model.comparisons[which]) which = 0;
  const comparison = model.comparisons[which];
  if (!comparison.layers[layer]) layer = 0;
  const link = (at, level, label) =>
    html("a", { href: `#/compare/${at}/${level}`, "aria-current": at === which && level === layer ? "page" : null }, label);
  const choices = (name, links) => links.length > 1 && html("nav", { class: "choices", "aria-label": name }, links);
  const clarity = (factor) => gap(comparison.layers[layer][factor.number]);
  const card = (factor) =>
    panel(
      html("a", { class: "clipped", href: address(factor) }, html("strong", {}, title(factor)), " ", listed(leadingFeatures(factor, 5))),
      sharesFigure(comparison, factor),
    );
  const hidden = comparison.hidden ? ` Left out for their small size or their number: ${counted(comparison.hidden, "group")}.` : "";
  return [
    html(
      "div",
      { class: "line" },
      choices("Covariate", model.comparisons.map((own, at) => link(at, layer, html("bdi", {}, own.name)))),
      choices("Layer", comparison.layers.map((_, level) => link(which, level, `${kind(level)}s`))),
    ),
    html(
      "div",
      {},
      heading(`${kind(layer)}s by `, html("bdi", {}, comparison.name)),
      quiet(
        `Mean shares in ${counted(comparison.rows, "row")}, not adjusted for other covariates. `,
        legend(comparison),
        `The clearest differences come first. Each ${noun(layer)} has its own scale.${hidden}`,
      ),
    ),
    paged(model.layers[layer].toSorted((left, right) => clarity(right) - clarity(left)), card, { class: "cards" }),
  ];
}
