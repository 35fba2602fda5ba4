// Shares by group, and along a number or a date. A factor's lines are [share, lower, upper].

// The gap between the highest lower end and the lowest upper one, which noise does not widen.
function intervalGap(lines) {
  const highestLower = Math.max(...lines.map(([, lower]) => lower ?? 0));
  const lowestUpper = Math.min(...lines.map(([, , upper]) => upper ?? 1));
  return highestLower - lowestUpper;
}

const indexOfHighest = (values) => values.indexOf(Math.max(...values));

// A period's span in words. The first and the last are open at one end.
function periodText(periodLabels, period) {
  const [from, to] = periodLabels[period];
  if (period === 0) return `up to ${to}`;
  if (period === periodLabels.length - 1) return `from ${from} on`;
  if (from === to) return `at ${to}`;
  return `from ${from} to ${to}`;
}

// Names the period with the highest mean, and the curve's peak only if that is next to it.
function peakSummary({ places, labels, periods, periodLabels }, lines, means) {
  if (periods.length < 2) return "No clear peak";
  const period = indexOfHighest(means);
  const summary = `The highest mean is ${percent(means[period])}, ${periodText(periodLabels, period)}`;
  if (intervalGap(lines) <= 0) return `No clear peak. ${summary}`;
  const peak = indexOfHighest(lines.map(([share]) => share));
  const beforePeak = places[peak - 1] ?? -1;
  const afterPeak = places[peak + 1] ?? Infinity;
  const [start, end] = periods[period];
  if (start < afterPeak && beforePeak < end) return `Highest at about ${labels[peak]}. ${summary}`;
  return summary;
}

// A chart of a factor's share along a number or a date, with its interval and its periods' means.
function curveFigure(comparison, lines, means) {
  const highest = Math.max(1e-9, ...means, ...lines.flat());
  const height = (share) => 1 - (0.98 * share) / highest;
  const point = (share, index) => `${comparison.places[index]},${height(share)}`;
  const estimates = lines.map(([share]) => share).map(point);
  const lowerEdge = lines.map(([share, lower]) => lower ?? share).map(point);
  const upperEdge = lines.map(([share, , upper]) => upper ?? share).map(point);
  const dashes = comparison.periods.map(([x1, x2], period) => {
    const y = height(means[period]);
    return svg("line", { x1, x2, y1: y, y2: y });
  });
  const summary = peakSummary(comparison, lines, means);
  return [
    html(
      "div",
      { class: "chart share" },
      axisLabels("up", ["0%", percent(highest / 2), percent(highest)]),
      drawing(
        summary,
        svg("polygon", { points: [...lowerEdge, ...upperEdge.reverse()].join(" ") }),
        dashes,
        svg("polyline", { points: estimates.join(" ") }),
      ),
      axisLabels("along", [comparison.labels[0], comparison.labels.at(-1)]),
    ),
    quiet(`${summary}.`),
  ];
}

// A factor's shares by one covariate: a curve, or a bar for each group.
function sharesFigure(comparison, { layer, number }) {
  const lines = comparison.layers[layer][number];
  if (comparison.places) return curveFigure(comparison, lines, comparison.means[layer][number]);
  const bars = lines.map((line, group) => [
    isolated(comparison.labels[group]),
    ...line.filter((value) => value !== null),
  ]);
  return barTable(bars, { class: "groups" }, 95);
}

// The sentences that explain a comparison's figures.
function legend(comparison) {
  const [firstTopicLines] = Object.values(comparison.layers[0]);
  const lacksAnInterval = firstTopicLines.some(([, lower]) => lower === null);
  const text = ["With 95% intervals"];
  text.push(lacksAnInterval ? ", except where a single cluster decides the share. " : ". ");
  if (comparison.places) text.push("Dashes are the means of periods. ");
  return text;
}

// The panels of a factor's page: one for each comparison that covers its layer.
function comparisonPanels(factor) {
  const comparisons = model.comparisons.filter((comparison) => comparison.layers[factor.layer]);
  return comparisons.map((comparison) =>
    panel(
      html("h3", {}, "Share by ", isolated(comparison.name)),
      sharesFigure(comparison, factor),
      quiet(legend(comparison)),
    ),
  );
}

// The panels of a topic's page that list the words which each group uses for it more than others.
function wordingPanels(topic) {
  function word([name, ratio, lower, upper]) {
    const interval = `95% interval: ${lower} to ${upper} times as often`;
    const amount = html("span", { class: "quiet" }, ` ×${ratio}`);
    return [html("span", { title: interval }, isolated(name), amount), " \u2002"];
  }
  const row = ([group, words]) =>
    html("tr", {}, html("th", { scope: "row" }, isolated(group)), html("td", {}, words.map(word)));
  return model.comparisons.map((comparison) => {
    const heading = html("h3", {}, "Wording by ", isolated(comparison.name));
    const groups = comparison.wordings[topic.number];
    if (groups.length === 0) return panel(heading, quiet("No difference is clear."));
    return panel(
      heading,
      html("table", { class: "wording" }, html("tbody", {}, groups.map(row))),
      quiet("How many times as often as the others each uses a word for this topic, where q < 0.05."),
    );
  });
}

// Links to the other covariates and layers, where there is a choice.
function comparisonChoices(currentIndex, currentLayer) {
  function link(index, layer, label) {
    const isCurrent = index === currentIndex && layer === currentLayer;
    const href = `#/compare/${index}/${layer}`;
    return html("a", { href, "aria-current": isCurrent ? "page" : null }, label);
  }
  function choices(name, links) {
    if (links.length < 2) return null;
    return html("nav", { class: "choices", "aria-label": name }, links);
  }
  const covariates = model.comparisons.map((comparison, index) =>
    link(index, currentLayer, isolated(comparison.name)),
  );
  const layers = model.comparisons[currentIndex].layers.map((_, layer) =>
    link(currentIndex, layer, `${capitalNoun(layer)}s`),
  );
  return html("div", { class: "line" }, choices("Covariate", covariates), choices("Layer", layers));
}

// The page that shows all of a layer's factors by the covariate of this index.
function comparePage(index, layer) {
  if (!model.comparisons[index]) index = 0;
  const comparison = model.comparisons[index];
  if (!comparison.layers[layer]) layer = 0;

  const clarity = (factor) => intervalGap(comparison.layers[layer][factor.number]);
  const factors = model.layers[layer].toSorted(
    (left, right) => left.isFoldable - right.isFoldable || clarity(right) - clarity(left),
  );
  const card = (factor) =>
    panel(
      html(
        "a",
        { class: "clipped", href: address(factor) },
        html("strong", {}, title(factor)),
        " ",
        listed(leadingFeatures(factor, 5)),
      ),
      sharesFigure(comparison, factor),
    );

  let guide = `The clearest differences come first. Each ${noun(layer)} has its own scale.`;
  if (comparison.hidden) {
    guide += ` Left out for their small size or their number: ${counted(comparison.hidden, "group")}.`;
  }
  return [
    comparisonChoices(index, layer),
    html(
      "div",
      {},
      heading(`${capitalNoun(layer)}s by `, isolated(comparison.name)),
      quiet(
        `Mean shares in ${counted(comparison.rows, "row")}, not adjusted for other covariates. `,
        legend(comparison),
        guide,
      ),
    ),
    paged(factors, card, { class: "cards" }),
  ];
}
