// Shares by group, and along a number or a date. A factor's lines are [share, lower, upper].

function curve(comparison, lines) {
  const highest = Math.max(1e-9, ...lines.map(([, , upper]) => upper));
  const points = (part) => lines.map((line, at) => `${comparison.places[at]},${1 - (0.98 * line[part]) / highest}`);
  const scale = (side, marks) => html("div", { class: `scale quiet ${side}` }, marks.map((mark) => html("span", {}, mark)));
  const shares = lines.map(([share]) => share);
  const peak = shares.indexOf(Math.max(...shares));
  const { labels } = comparison;
  const summary = `Highest at ${labels[peak]}, with ${percent(shares[peak])}`;
  return [
    html(
      "div",
      { class: "chart share" },
      scale("up", ["0%", percent(highest / 2), percent(highest)]),
      svg(
        "svg",
        { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": summary },
        svg("polygon", { points: [...points(1), ...points(2).reverse()].join(" ") }),
        svg("polyline", { points: points(0).join(" ") }),
      ),
      scale("along", [labels[0], labels.at(-1)]),
    ),
    quiet(`${summary}.`),
  ];
}

function sharesFigure(comparison, lines) {
  if (comparison.places) return curve(comparison, lines);
  return barTable(lines.map((line, at) => [html("bdi", {}, comparison.labels[at]), ...line]), { class: "groups" }, 95);
}

function comparisonPanels(factor) {
  return model.comparisons.map((comparison) => {
    const lines = comparison.layers[factor.layer]?.[factor.number];
    const name = html("h3", {}, "Share by ", html("bdi", {}, comparison.name));
    return lines && panel(name, sharesFigure(comparison, lines), quiet("With 95% intervals."));
  });
}

function comparePage(which, layer) {
  if (!model.comparisons[which]) which = 0;
  const comparison = model.comparisons[which];
  if (!comparison.layers[layer]) layer = 0;
  const link = (at, level, label) =>
    html("a", { href: `#/compare/${at}/${level}`, "aria-current": at === which && level === layer ? "page" : null }, label);
  const choices = (name, links) => links.length > 1 && html("nav", { class: "choices", "aria-label": name }, links);
  const linesOf = (factor) => comparison.layers[layer][factor.number];
  // The gap between the highest lower end and the lowest upper one, which noise does not widen.
  const gap = (factor) => Math.max(...linesOf(factor).map((line) => line[1])) - Math.min(...linesOf(factor).map((line) => line[2]));
  const card = (factor) =>
    panel(
      html("a", { class: "clipped", href: address(factor) }, html("strong", {}, title(factor)), " ", listed(leadingFeatures(factor, 5))),
      sharesFigure(comparison, linesOf(factor)),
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
        `Mean shares in ${counted(comparison.rows, "row")}, with 95% intervals, and not adjusted for other covariates. `,
        `The clearest differences come first. Each ${noun(layer)} has its own scale.${hidden}`,
      ),
    ),
    model.classes.length > 0 &&
      html("p", { class: "warning" }, "These topics have seen the labels, so differences that go with the labels are inflated."),
    paged(model.layers[layer].toSorted((left, right) => gap(right) - gap(left)), card, { class: "cards" }),
  ];
}
