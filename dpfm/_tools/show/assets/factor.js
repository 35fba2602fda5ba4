// The page of one topic or meta-topic.

const ORDERS = { relevant: "By relevance", heaviest: "By weight" };
let chosenOrder = "relevant";

// A table of a factor's features in one of the `ORDERS`, or a heading and a table for each kind.
function featureTables(factor, order) {
  function table(features) {
    const lines = features
      .slice(0, model.shown)
      .map(([index, ...numbers]) => [isolated(model.features[index]), ...numbers]);
    return barTable(lines, { class: "features" });
  }
  if (factor.kinds.length === 0) return [table(factor[order])];
  return factor.kinds.flatMap((kind) => [html("h4", {}, isolated(kind.name)), table(kind[order])]);
}

function featurePanel(factor) {
  const body = html("div");
  const buttons = Object.entries(ORDERS).map(([order, label]) =>
    html("button", { type: "button", value: order, onclick: () => showOrder(order) }, label),
  );
  function showOrder(order) {
    chosenOrder = order;
    for (const button of buttons) button.setAttribute("aria-pressed", button.value === order);
    body.replaceChildren(...featureTables(factor, order));
  }
  showOrder(chosenOrder);

  const guide = [];
  if (factor.layer > 0) guide.push("Bars are parts of its tokens, through all its topics. ");
  else guide.push("Bars are weights, with 90% credible intervals. ");
  if (factor.kinds.length > 0) guide.push("Each kind's weights add up to 100%. ");
  guide.push("Relevant features are heavy here and light elsewhere.");
  return panel(
    html(
      "div",
      { class: "line" },
      html("h3", {}, "Features"),
      html("nav", { "aria-label": "Order" }, buttons),
    ),
    body,
    quiet(guide),
  );
}

// Bars for linked factors, from lines of [factor, value]. Those after the first `most` are folded.
function linkPanel(name, explanation, lines, most) {
  const label = (factor) =>
    html(
      "a",
      { href: address(factor) },
      html("strong", {}, title(factor)),
      html("div", {}, listed(leadingFeatures(factor, 6))),
    );
  const bars = lines.map(([factor, value]) => [label(factor), value]);
  const table = barTable(bars, { class: "linked" });
  const node = panel(html("h3", {}, name), quiet(explanation), table);

  const folded = [...table.rows].slice(most);
  const button = html("button", { type: "button", onclick: unfold }, `Show ${folded.length} more`);
  function unfold() {
    for (const row of folded) row.hidden = false;
    folded[0].querySelector("a").focus();
    button.remove();
  }
  for (const row of folded) row.hidden = true;
  if (folded.length > 0) node.append(button);
  return node;
}

function childPanel(factor) {
  const lines = factor.children.map((link) => [link.child, link.weight]);
  const explanation = "Each one's part of this meta-topic's tokens.";
  return linkPanel(`Its ${noun(factor.layer - 1)}s`, explanation, lines, 12);
}

function parentPanel(factor) {
  const links = factor.parents.toSorted((left, right) => right.share - left.share);
  const lines = links.map((link) => [link.parent, link.share]);
  const explanation = `How many of this ${noun(factor.layer)}'s tokens each one has.`;
  return linkPanel("Part of", explanation, lines, 4);
}

function classPanel(factor) {
  const lines = factor.classes.map(([index, weight]) => [isolated(model.classes[index]), weight]);
  const explanation = "The labels that go with this topic.";
  return panel(html("h3", {}, "Classes"), quiet(explanation), barTable(lines));
}

// A typical row as an item of a list. Every second piece of its text is highlighted.
function rowItem(row) {
  const name = row.name === undefined ? `Row ${row.position}` : isolated(row.name);
  const facts = [];
  if (Number.isInteger(row.passage)) facts.push(` · passage ${row.passage}`);
  facts.push(` · ${percent(row.share)} of ${counted(row.tokens, "token")}`);
  const item = html("li", {}, html("strong", {}, name), html("span", { class: "quiet" }, facts));
  if (row.text) {
    const pieces = row.text.map((piece, index) => (index % 2 ? html("mark", {}, piece) : piece));
    item.append(html("div", { dir: "auto" }, pieces));
  }
  return item;
}

function rowPanel(factor) {
  const hasNames = factor.rows[0].name !== undefined;
  return panel(
    html("h3", {}, "Most typical rows"),
    hasNames ? null : quiet("By their position in the data, from 0."),
    html("ul", { class: "typical" }, factor.rows.map(rowItem)),
  );
}

// Why a factor is graded as variable or weak.
function reasonForGrade(factor) {
  if (model.fit.hasStructure === false) return NO_STRUCTURE;
  if (factor.grade === "variable") {
    return (
      "The chains that started from half of the rows cut it differently, " +
      "so it is one of several ways to divide a theme."
    );
  }
  if (factor.layer > 0) return "Most of its tokens are in weak topics.";
  return "Its leading features hardly occur together, so it is probably filler.";
}

// The topics that are most like this one, each with a button that merges the two.
function nearestPanel(topic) {
  const items = topic.nearest.map(([number, likeness]) => {
    const other = topicOf(number);
    const link = html(
      "a",
      { href: address(other) },
      html("strong", {}, title(other)),
      html("span", { class: "quiet" }, ` · ${percent(likeness)} alike`),
      html("div", {}, listed(leadingFeatures(other, 6))),
    );
    const label = { "aria-label": `Merge with topic ${number}` };
    return html("li", {}, link, markButton("Merge", () => markMerge([topic, other]), label));
  });
  return panel(html("h3", {}, "Nearest topics"), html("ul", { class: "nearest" }, items));
}

// The line of numbers under a factor's title.
function factorFacts(factor) {
  const facts = [`${percent(factor.prevalence)} of all tokens`];
  if (Number.isFinite(factor.coherence)) {
    facts.push(`coherence ${factor.coherence.toFixed(2)} (weak under ${model.weakBelow})`);
  }
  if ("stability" in factor) {
    facts.push(`stability across chains ${factor.stability.toFixed(2)} (from 0 to 1)`);
  }
  return facts.join(" · ");
}

// A factor's panels in one or two columns: what it is made of, and then all the rest.
function factorColumns(factor) {
  const isTopic = factor.layer === 0;
  const main = [isTopic ? featurePanel(factor) : childPanel(factor)];
  if (isTopic && factor.nearest.length > 0) main.push(nearestPanel(factor));
  if (isTopic) main.push(...wordingPanels(factor));
  const others = [];
  if (factor.parents.length > 0) others.push(parentPanel(factor));
  if (!isTopic) others.push(featurePanel(factor));
  if (factor.classes) others.push(classPanel(factor));
  others.push(...comparisonPanels(factor));
  if (factor.rows) others.push(rowPanel(factor));

  const columns = [html("div", { class: "column" }, main)];
  if (others.length > 0) columns.push(html("div", { class: "column" }, others));
  return html("div", { class: "columns" }, columns);
}

function factorPage(factor) {
  return [
    html("a", { class: "back", href: "#/" }, "← Overview"),
    html("div", {}, heading(title(factor)), quiet(factorFacts(factor))),
    markControls(factor),
    factor.rank > 0 ? warning(reasonForGrade(factor)) : null,
    factorColumns(factor),
  ];
}
