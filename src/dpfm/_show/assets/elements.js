"use strict";
// The model's summary, and the elements that every view uses. Text enters only as text nodes.

const model = JSON.parse(document.getElementById("summary").textContent);
const depth = model.layers.length;
const byNumber = model.layers.map((factors) => new Map(factors.map((f) => [f.number, f])));

model.layers.forEach((factors, layer) => {
  for (const factor of factors) Object.assign(factor, { layer, parents: [] });
  for (const parent of factors) {
    parent.children = parent.children.map(([number, weight, share]) => {
      const link = { parent, child: byNumber[layer - 1].get(number), weight, share };
      link.child.parents.push(link);
      return link;
    });
  }
});

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const whole = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(share >= 0.0995 ? 0 : share >= 0.001 ? 1 : 2)}%`;
const kind = (layer) => ["Topic", "Meta-topic", `Layer-${layer} meta-topic`][Math.min(layer, 2)];
const noun = (layer) => kind(layer).toLowerCase();
const address = (factor) => `#/factor/${factor.layer}/${factor.number}`;
const quiet = (...text) => html("p", { class: "quiet" }, text);
const heading = (...text) => html("h2", { tabindex: -1 }, text);
const panel = (...contents) => html("section", { class: "panel" }, contents);

// Its size beside the largest factor of its layer.
const largest = model.layers.map((factors) => factors.reduce((most, own) => Math.max(most, own.prevalence), 0));
const relativeSize = (factor) => factor.prevalence / largest[factor.layer];

// It follows the pending marks.
function title(factor) {
  const node = html("span", { class: "live" });
  node.redraw = () => {
    const [name, pending] = [nameOf(factor), pendingMark(factor)];
    node.replaceChildren(`${kind(factor.layer)} ${factor.number}`);
    return filled(node, {}, [
      name !== null && [": ", html("bdi", {}, name)],
      factor.doubtful && [" ", html("span", { class: "doubtful" }, "doubtful")],
      pending && [" ", html("span", { class: "pending" }, pending)],
    ]);
  };
  return node.redraw();
}

const leadingFeatures = (factor, size) => factor.relevant.slice(0, size).map(([at]) => model.features[at]);

// Each name is isolated, so that right-to-left ones keep their order in the list.
function listed(names, isMarked = () => false) {
  const between = names.some((name) => /[ ,]/.test(name)) ? " · " : ", ";
  return names.map((name, at) => [
    at > 0 && `\u200e${between}`,
    html("bdi", {}, isMarked(name) ? html("mark", {}, name) : name),
  ]);
}

function meter(value, most, lower, upper, level) {
  const span = (name, from, to) =>
    html("span", {
      class: name,
      "--from": `${(100 * from) / most}%`,
      "--fill": `${(100 * (to - from)) / most}%`,
    });
  const interval = upper === undefined ? null : `${level}% interval: ${percent(lower)} to ${percent(upper)}`;
  return html(
    "div",
    { class: "meter", title: interval, role: interval && "img", "aria-label": interval },
    span("bar", 0, value),
    interval && span("whisker", lower, upper),
  );
}

// Lines of [label, value, lower, upper].
function barTable(lines, attributes = {}, level = 90) {
  const most = Math.max(1e-9, ...lines.map(([, value, , upper]) => Math.max(value, upper ?? 0)));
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

// Long lists are drawn a page at a time, which keeps a model of a thousand topics quick.
function paged(items, draw, attributes) {
  const size = 60;
  const list = html("div", attributes);
  const button = html("button", { type: "button", onclick: () => showMore(true) });
  function showMore(moveFocus) {
    const page = items.slice(list.children.length, list.children.length + size).map(draw);
    list.append(...page);
    const left = items.length - list.children.length;
    button.textContent = `Show more (${whole(left)} left)`;
    button.hidden = left === 0;
    if (moveFocus) (page[0].querySelector("a") ?? page[0]).focus();
  }
  showMore(false);
  return [list, button];
}
