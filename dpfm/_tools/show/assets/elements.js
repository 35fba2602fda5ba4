"use strict";
// The model's summary, and the elements that every view uses. Text enters only as text nodes.

const model = JSON.parse(document.getElementById("summary").textContent);
const depth = model.layers.length;
const byNumber = model.layers.map(
  (factors) => new Map(factors.map((factor) => [factor.number, factor])),
);

// Gives each factor its layer, and turns the numbers of its children into links in both directions.
function linkFactors() {
  for (const [layer, factors] of model.layers.entries()) {
    for (const factor of factors) {
      factor.layer = layer;
      factor.parents = [];
      factor.children = factor.children.map(([number, weight, share]) => {
        const link = { parent: factor, child: byNumber[layer - 1].get(number), weight, share };
        link.child.parents.push(link);
        return link;
      });
    }
  }
}

linkFactors();

// Gives a node attributes and children, and returns it. "--name" is a style and "onname" a listener.
// The children may be in nested lists. An attribute or a child that is null is left out.
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const withCommas = (number) => number.toLocaleString("en");

// A number with its noun, such as "1 row" or "1,200 rows".
const counted = (number, noun) => `${withCommas(number)} ${noun}${number === 1 ? "" : "s"}`;

// A share as a percentage, with more decimals the smaller it is.
function percent(share) {
  let decimals = 2;
  if (share >= 0.0995) decimals = 0;
  else if (share >= 0.001) decimals = 1;
  return `${(100 * share).toFixed(decimals)}%`;
}

// What a factor of this layer is called at the start of a sentence.
function capitalNoun(layer) {
  if (layer === 0) return "Topic";
  if (layer === 1) return "Meta-topic";
  return `Layer-${layer} meta-topic`;
}

const noun = (layer) => capitalNoun(layer).toLowerCase();
const address = (factor) => `#/factor/${factor.layer}/${factor.number}`;
const quiet = (...text) => html("p", { class: "quiet" }, text);
const warning = (...text) => html("p", { class: "warning" }, text);
const heading = (...text) => html("h2", { tabindex: -1 }, text);
const panel = (...contents) => html("section", { class: "panel" }, contents);

// A user's text, isolated so that a right-to-left name does not reorder what is around it.
const isolated = (text) => html("bdi", {}, text);

const largestPrevalence = model.layers.map((factors) =>
  factors.reduce((most, factor) => Math.max(most, factor.prevalence), 0),
);

// A factor's prevalence over that of the largest factor of its layer.
const relativeSize = (factor) => factor.prevalence / largestPrevalence[factor.layer];

// A factor's number, name and tags. It is redrawn whenever the pending marks change.
function title(factor) {
  const node = html("span", { class: "live" });
  node.redraw = () => {
    const name = nameOf(factor);
    const pending = pendingMark(factor);
    node.replaceChildren(`${capitalNoun(factor.layer)} ${factor.number}`);
    if (name !== null) node.append(": ", isolated(name));
    if (factor.rank > 0) node.append(" ", html("span", { class: "grade" }, factor.grade));
    if (pending !== null) node.append(" ", html("span", { class: "pending" }, pending));
  };
  node.redraw();
  return node;
}

// The names of a factor's most relevant features.
function leadingFeatures(factor, count) {
  return factor.relevant.slice(0, count).map(([index]) => model.features[index]);
}

// Names with separators. Each is isolated, so that right-to-left ones keep their order in the list.
function listed(names, isHighlighted = () => false) {
  const separator = names.some((name) => /[ ,]/.test(name)) ? " · " : ", ";
  const nodes = [];
  for (const name of names) {
    if (nodes.length > 0) nodes.push(`\u200e${separator}`);
    nodes.push(isolated(isHighlighted(name) ? html("mark", {}, name) : name));
  }
  return nodes;
}

// A bar for a value on a scale from 0 to `most`, with a whisker if there is an interval.
function meter(value, most, lower, upper, level) {
  const stretch = (className, from, to) =>
    html("span", {
      class: className,
      "--from": `${(100 * from) / most}%`,
      "--fill": `${(100 * (to - from)) / most}%`,
    });
  const bar = stretch("bar", 0, value);
  if (upper === undefined) return html("div", { class: "meter" }, bar);
  const interval = `${level}% interval: ${percent(lower)} to ${percent(upper)}`;
  const attributes = { class: "meter", title: interval, role: "img", "aria-label": interval };
  return html("div", attributes, bar, stretch("whisker", lower, upper));
}

// A table of bars, from lines of [label, value] or [label, value, lower, upper].
function barTable(lines, attributes = {}, level = 90) {
  const ends = lines.map(([, value, , upper]) => Math.max(value, upper ?? 0));
  const most = Math.max(1e-9, ...ends);
  const row = ([label, value, lower, upper]) =>
    html(
      "tr",
      {},
      html("th", { scope: "row" }, label),
      html("td", { class: "track" }, meter(value, most, lower, upper, level)),
      html("td", { class: "amount" }, percent(value)),
    );
  return html("table", attributes, html("tbody", {}, lines.map(row)));
}

// The labels of a chart's axis, whose side is "up" or "along". They are text beside the drawing, so
// they keep their size at any width.
function axisLabels(side, labels) {
  const spans = labels.map((label) => html("span", {}, label));
  return html("div", { class: `scale quiet ${side}` }, spans);
}

// A chart's drawing, in a unit square that is stretched to fill its place.
function drawing(description, ...shapes) {
  const frame = { viewBox: "0 0 1 1", preserveAspectRatio: "none" };
  return svg("svg", { ...frame, role: "img", "aria-label": description }, shapes);
}

const PAGE_SIZE = 60;

// A list that is drawn a page at a time, which keeps a model of a thousand topics quick.
function paged(items, draw, attributes) {
  const list = html("div", attributes);
  const button = html("button", { type: "button", onclick: showMore });
  function addPage() {
    const start = list.children.length;
    const page = items.slice(start, start + PAGE_SIZE).map((item) => draw(item));
    list.append(...page);
    const remaining = items.length - list.children.length;
    button.textContent = `Show more (${withCommas(remaining)} left)`;
    button.hidden = remaining === 0;
    return page;
  }
  function showMore() {
    const [first] = addPage();
    (first.querySelector("a") ?? first).focus();
  }
  addPage();
  return [list, button];
}
