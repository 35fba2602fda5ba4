// The page on the fit: its traces and its diagnostics.

// The scales are text beside the drawing, so they keep their size at any width.
function chart(name, series, labels, lowest, digits) {
  const { iterations, burnIn } = model.fit;
  const last = iterations.at(-1);
  const highest = Math.max(...series.flat());
  const range = highest - lowest || 1;
  const points = (values) =>
    values.map((value, at) => `${iterations[at] / last},${0.98 - (0.96 * (value - lowest)) / range}`).join(" ");
  const style = (at) => ({ class: `series${at % 4}` });
  const scale = (side, ...marks) => html("div", { class: `scale quiet ${side}` }, marks.map((mark) => html("span", {}, mark)));
  const key = (label, at) =>
    html("span", {}, svg("svg", { "aria-hidden": true }, svg("line", { x2: "100%", y1: "50%", y2: "50%", ...style(at) })), label);
  return panel(
    html("h3", {}, name),
    html(
      "div",
      { class: "chart" },
      scale("up", ...[0, 0.5, 1].map((part) => (lowest + part * range).toFixed(digits))),
      svg(
        "svg",
        { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": `${name}, by iteration` },
        svg("rect", { width: Math.min(1, burnIn / last), height: 1 }),
        series.map((values, at) => svg("polyline", { points: points(values), ...style(at) })),
      ),
      scale("along", "0", "Iteration (burn-in shaded)", whole(last)),
    ),
    series.length > 1 && html("div", { class: "key quiet" }, labels.map(key)),
  );
}

function diagnosticsPanel(lines) {
  const label = (name) =>
    name === "log_likelihood" ? "Log likelihood" : `${kind(Number(name.split("_").at(-1)))}s in a row`;
  const cells = (tag, texts) => html("tr", {}, texts.map((text) => html(tag, {}, text)));
  const row = ([name, mean, , rHat, size]) =>
    cells("td", [label(name), mean.toFixed(2), rHat?.toFixed(2) ?? "∞", size === null ? "–" : whole(Math.round(size))]);
  return panel(
    html("h3", {}, "Convergence"),
    html("table", {}, html("thead", {}, cells("th", ["After burn-in", "Mean", "R-hat", "Effective draws"])), html("tbody", {}, lines.map(row))),
    quiet(
      "R-hat compares the halves of each chain, and is 1 when they agree. On a large corpus it also " +
        "detects drift that is too small to change the topics, so read it beside the trace.",
    ),
  );
}

function fitPage() {
  const { likelihood, active, diagnostics, unsettled, iterations, draws } = model.fit;
  const caveat = diagnostics?.some(([, , , rHat]) => (rHat ?? Infinity) > 1.1)
    ? " R-hat is above 1.1, so more iterations or chains would still refine the intervals."
    : "";
  let verdict = html("p", {}, `The log likelihood shows no large drift after the burn-in.${caveat}`);
  if (unsettled || !diagnostics) {
    const reason = unsettled ? `has not settled: ${unsettled}` : "is too short to judge";
    verdict = html("p", { class: "warning" }, `The fit ${reason}. Fit again with more iterations.`);
  }
  const method = model.inference === "svi" ? "Stochastic variational inference" : "Gibbs sampling";
  const sizes = [counted(iterations.at(-1), "iteration"), `${counted(draws, "draw")} kept`];
  return [
    html("div", {}, heading("The fit"), quiet([method, `${model.likelihood.replace("_", " ")} likelihood`, `${model.link} link`, `widths ${model.widths.join("-")}`, ...sizes, `dpfm ${model.version}`].join(" · "))),
    verdict,
    model.fit.hasStructure === null && html("p", {}, "The rows were not tested for structure, so topics may be found even in noise."),
    html(
      "div",
      { class: "columns" },
      chart("Log likelihood per token", likelihood, likelihood.map((_, at) => `Chain ${at}`), Math.min(...likelihood.flat()), 2),
      chart("Active factors", active, active.map((_, layer) => `${kind(layer)}s`), 0, 0),
    ),
    diagnostics && diagnosticsPanel(diagnostics),
  ];
}
