// The page on the fit: its traces and its diagnostics.

const traceStyle = (index) => ({ class: `series${index % 4}` });

// The key to a chart's traces: a sample of each one's line, and its label.
function traceKey(labels) {
  const entries = labels.map((label, index) => {
    const line = svg("line", { x2: "100%", y1: "50%", y2: "50%", ...traceStyle(index) });
    return html("span", {}, svg("svg", { "aria-hidden": true }, line), label);
  });
  return html("div", { class: "key quiet" }, entries);
}

// A chart of traces by iteration, whose scale starts at `lowest` and has so many decimals.
function tracePanel(name, traces, labels, lowest, decimals) {
  const { iterations, burnIn } = model.fit;
  const last = iterations.at(-1);
  const highest = Math.max(...traces.flat());
  const range = highest === lowest ? 1 : highest - lowest;
  const height = (value) => 0.98 - (0.96 * (value - lowest)) / range;
  const point = (value, index) => `${iterations[index] / last},${height(value)}`;
  const lines = traces.map((values, index) =>
    svg("polyline", { points: values.map(point).join(" "), ...traceStyle(index) }),
  );
  const shading = svg("rect", { width: Math.min(1, burnIn / last), height: 1 });
  const ticks = [0, 0.5, 1].map((fraction) => (lowest + fraction * range).toFixed(decimals));
  return panel(
    html("h3", {}, name),
    html(
      "div",
      { class: "chart" },
      axisLabels("up", ticks),
      drawing(`${name}, by iteration`, shading, lines),
      axisLabels("along", ["0", "Iteration (burn-in shaded)", withCommas(last)]),
    ),
    traces.length > 1 ? traceKey(labels) : null,
  );
}

// A chart of the held-out score by number of topics, with a line at the model's number.
function sizePanel({ measure, sizes, scores, errors, kept }) {
  const lows = scores.map((score, index) => score - errors[index]);
  const highs = scores.map((score, index) => score + errors[index]);
  const lowest = Math.min(...lows);
  const range = Math.max(...highs) - lowest || 1;
  const fewest = Math.min(sizes[0], kept);
  const most = Math.max(sizes.at(-1), kept, fewest + 1);
  const along = (size) => (size - fewest) / (most - fewest);
  const height = (value) => 0.98 - (0.96 * (value - lowest)) / range;
  const points = (values) => values.map((value, index) => `${along(sizes[index])},${height(value)}`);
  const band = svg("polygon", { points: [...points(lows), ...points(highs).reverse()].join(" ") });
  const curve = svg("polyline", { points: points(scores).join(" ") });
  const mark = svg("polyline", { points: `${along(kept)},0 ${along(kept)},1`, ...traceStyle(2) });
  const ticks = [0, 0.5, 1].map((fraction) => (lowest + fraction * range).toPrecision(3));
  return panel(
    html("h3", {}, "Why this many topics"),
    html(
      "div",
      { class: "chart" },
      axisLabels("up", ticks),
      drawing(`${measure}, by number of topics`, band, curve, mark),
      axisLabels("along", [String(fewest), `Topics (dotted: the model's ${kept})`, String(most)]),
    ),
    quiet(
      `${measure}, in rows that had no part in making the topics, with a standard error. ` +
        "Topics are added while they clearly raise it, and the first layer has room.",
    ),
  );
}

// The label of "log_likelihood", or of a name such as "units_per_row_1".
function diagnosticLabel(name) {
  if (name === "log_likelihood") return "Log likelihood";
  const layer = Number(name.split("_").at(-1));
  return `${capitalNoun(layer)}s in a row`;
}

// The table of diagnostics, from lines of [name, mean, sd, R-hat, effective size].
function diagnosticsPanel(lines) {
  const tableRow = (tag, texts) => html("tr", {}, texts.map((text) => html(tag, {}, text)));
  const header = tableRow("th", ["After burn-in", "Mean", "R-hat", "Effective draws"]);
  const rows = lines.map(([name, mean, , rHat, effectiveSize]) =>
    tableRow("td", [
      diagnosticLabel(name),
      mean.toFixed(2),
      rHat === null ? "∞" : rHat.toFixed(2),
      effectiveSize === null ? "–" : withCommas(Math.round(effectiveSize)),
    ]),
  );
  return panel(
    html("h3", {}, "Convergence"),
    html("table", {}, html("thead", {}, header), html("tbody", {}, rows)),
    quiet(
      "R-hat compares the halves of each chain, and is 1 when they agree. On a large corpus it " +
        "also detects drift that is too small to change the topics, so read it beside the trace.",
    ),
  );
}

// A paragraph on whether the fit has settled.
function fitVerdict() {
  const { diagnostics, unsettled } = model.fit;
  const advice = "Fit again with more iterations.";
  if (unsettled) return warning(`The fit has not settled: ${unsettled}. ${advice}`);
  if (!diagnostics) return warning(`The fit is too short to judge. ${advice}`);
  let text = "The log likelihood shows no large drift after the burn-in.";
  if (diagnostics.some(([, , , rHat]) => rHat === null || rHat > 1.1)) {
    text += " R-hat is above 1.1, so more iterations or chains would still refine the intervals.";
  }
  return html("p", {}, text);
}

// The line of settings under the page's heading.
function fitFacts() {
  const facts = [
    model.inference === "svi" ? "Stochastic variational inference" : "Gibbs sampling",
    `${model.likelihood.replace("_", " ")} likelihood`,
    `${model.link} link`,
    `widths ${model.widths.join("-")}`,
    counted(model.fit.iterations.at(-1), "iteration"),
    `${counted(model.fit.draws, "draw")} kept`,
    `dpfm ${model.version}`,
  ];
  return facts.join(" · ");
}

function fitPage() {
  const { likelihood, active, diagnostics, hasStructure, sizeScores } = model.fit;
  const page = [html("div", {}, heading("The fit"), quiet(fitFacts())), fitVerdict()];
  if (hasStructure === null) {
    const text = "The rows were not tested for structure, so topics may be found even in noise.";
    page.push(html("p", {}, text));
  }
  const chainLabels = likelihood.map((_, chain) => `Chain ${chain}`);
  const layerLabels = active.map((_, layer) => `${capitalNoun(layer)}s`);
  const lowestLikelihood = Math.min(...likelihood.flat());
  const charts = [
    tracePanel("Log likelihood per token", likelihood, chainLabels, lowestLikelihood, 2),
    tracePanel("Active factors", active, layerLabels, 0, 0),
  ];
  if (sizeScores) charts.push(sizePanel(sizeScores));
  page.push(html("div", { class: "columns" }, charts));
  if (diagnostics) page.push(diagnosticsPanel(diagnostics));
  return page;
}
