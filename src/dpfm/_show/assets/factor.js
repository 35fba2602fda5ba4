// The page of one topic or meta-topic.

const ORDERS = { relevant: "By relevance", heaviest: "By weight" };
let chosenOrder = "relevant";

function featurePanel(factor) {
  const body = html("div");
  const buttons = Object.entries(ORDERS).map(([order, label]) =>
    html("button", { type: "button", value: order, onclick: () => show(order) }, label),
  );
  function show(order) {
    chosenOrder = order;
    for (const button of buttons) button.setAttribute("aria-pressed", button.value === order);
    const line = ([at, ...numbers]) => [html("bdi", {}, model.features[at]), ...numbers];
    const table = (own) => barTable(own[order].slice(0, model.shown).map(line), { class: "features" });
    const byKind = factor.kinds.flatMap((own) => [html("h4", {}, html("bdi", {}, own.name)), table(own)]);
    body.replaceChildren(...(byKind.length ? byKind : [table(factor)]));
  }
  show(chosenOrder);
  return panel(
    html("div", { class: "line" }, html("h3", {}, "Features"), html("nav", { "aria-label": "Order" }, buttons)),
    body,
    quiet(
      factor.layer ? "Bars are weights, through all its topics. " : "Bars are weights, with 90% credible intervals. ",
      factor.kinds.length > 0 && "Each kind's weights add up to 100%. ",
      "Relevant features are heavy here and light elsewhere.",
    ),
  );
}

function linkPanel(name, explanation, lines, most) {
  const label = (factor) =>
    html("a", { href: address(factor) }, html("strong", {}, title(factor)), html("div", {}, listed(leadingFeatures(factor, 6))));
  const table = barTable(lines.map(([factor, value]) => [label(factor), value]), { class: "linked" });
  const folded = [...table.rows].slice(most);
  const button = html("button", { type: "button", onclick: unfold }, `Show ${folded.length} more`);
  function unfold() {
    for (const row of folded) row.hidden = false;
    folded[0].querySelector("a").focus();
    button.remove();
  }
  for (const row of folded) row.hidden = true;
  return panel(html("h3", {}, name), quiet(explanation), table, folded.length > 0 && button);
}

function childPanel(factor) {
  const lines = factor.children.map((link) => [link.child, link.weight]);
  return linkPanel(`Its ${noun(factor.layer - 1)}s`, "Each one's weight in this meta-topic.", lines, 12);
}

function parentPanel(factor) {
  const links = factor.parents.toSorted((left, right) => right.share - left.share);
  const lines = links.map((link) => [link.parent, link.share]);
  return linkPanel("Part of", `How much of this ${noun(factor.layer)}'s use each one accounts for.`, lines, 4);
}

function classPanel(factor) {
  const lines = factor.classes.map(([at, weight]) => [html("bdi", {}, model.classes[at]), weight]);
  return panel(html("h3", {}, "Classes"), quiet("The labels that go with this topic."), barTable(lines));
}

function rowPanel(factor) {
  const item = (row) =>
    html(
      "li",
      {},
      html("strong", {}, row.name === undefined ? `Row ${row.position}` : html("bdi", {}, row.name)),
      html(
        "span",
        { class: "quiet" },
        Number.isInteger(row.passage) && ` · passage ${row.passage}`,
        ` · ${percent(row.share)} of ${counted(row.tokens, "token")}`,
      ),
      row.text && html("div", { dir: "auto" }, row.text.map((piece, at) => (at % 2 ? html("mark", {}, piece) : piece))),
    );
  const isNamed = factor.rows[0].name !== undefined;
  return panel(
    html("h3", {}, "Most typical rows"),
    !isNamed && quiet("By their position in the data, from 0."),
    html("ul", { class: "typical" }, factor.rows.map(item)),
  );
}

function doubt(factor) {
  if (model.fit.hasStructure === false) return NO_STRUCTURE;
  return "The chains that started from half of the rows did not find it, so it may be chance, or one of several ways to divide a theme.";
}

function factorPage(factor) {
  const facts = [`${percent(factor.prevalence)} of ${factor.layer ? "its layer's counts" : "all tokens"}`];
  if ("coherence" in factor) facts.push(`coherence ${factor.coherence.toFixed(2)} (NPMI, from −1 to 1)`);
  if ("stability" in factor) facts.push(`stability across chains ${factor.stability.toFixed(2)} (from 0 to 1)`);
  const [features, parents] = [featurePanel(factor), factor.parents.length > 0 && parentPanel(factor)];
  const details = [factor.classes && classPanel(factor), ...comparisonPanels(factor), factor.rows && rowPanel(factor)];
  const columns = (factor.layer ? [[childPanel(factor)], [parents, features, ...details]] : [[features], [parents, ...details]])
    .filter((panels) => panels.some((part) => part));
  return [
    html("a", { class: "back", href: "#/" }, "← Overview"),
    html("div", {}, heading(title(factor)), quiet(facts.join(" · "))),
    markControls(factor),
    factor.doubtful && html("p", { class: "warning" }, doubt(factor)),
    html("div", { class: "columns" }, columns.map((panels) => html("div", { class: "column" }, panels))),
  ];
}
