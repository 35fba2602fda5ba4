// Names, merges and drops that wait to be downloaded. The page never changes the model.

const tray = document.getElementById("marks");
const topicOf = (number) => byNumber[0].get(number);
const marks = {
  names: model.layers.map(() => ({})), // by layer and number; null removes a name
  merge: [], // lists of topics' numbers
  drop: [], // topics' numbers
};

// Marks outlive a reload, if the browser allows it, until the model or its names change.
const savedNames = model.layers.flat().map((factor) => factor.name);
const storageKey = JSON.stringify(["dpfm", model.fingerprint, savedNames]);
try {
  Object.assign(marks, JSON.parse(localStorage.getItem(storageKey)));
} catch {}

const isDropped = (factor) => factor.layer === 0 && marks.drop.includes(factor.number);

// A factor and those that will be merged with it. The first of them keeps its number.
function mergeGroup(factor) {
  if (factor.layer > 0) return [factor];
  const merge = marks.merge.find((numbers) => numbers.includes(factor.number));
  return merge ? merge.map(topicOf) : [factor];
}

// The name that a factor will have once the marks are applied, or null.
function nameOf(factor) {
  const group = mergeGroup(factor);
  for (const member of group) {
    const markedName = marks.names[member.layer][member.number];
    if (markedName !== undefined) return markedName;
  }
  return group.find((member) => member.name !== null)?.name ?? null;
}

// The tag that says that a factor is to be dropped or merged, or null.
function pendingMark(factor) {
  if (isDropped(factor)) return "to drop";
  const others = mergeGroup(factor).filter((member) => member !== factor);
  if (others.length === 0) return null;
  return `to merge with ${others.map((other) => other.number).join(", ")}`;
}

// Marks a new name for a factor and those that will be merged with it. A blank text removes it.
function markName(factor, text) {
  const group = mergeGroup(factor);
  const names = marks.names[factor.layer];
  for (const member of group) delete names[member.number];
  const name = text.trim() === "" ? null : text.trim();
  if (name !== nameOf(factor)) names[group[0].number] = name;
}

// Marks topics to be merged, with any that they were to be merged with before. None stays dropped.
function markMerge(topics) {
  const members = new Set(topics.flatMap(mergeGroup));
  const numbers = [...members].map((topic) => topic.number);
  const otherMerges = marks.merge.filter((merge) => !numbers.includes(merge[0]));
  marks.merge = [...otherMerges, numbers];
  marks.drop = marks.drop.filter((number) => !numbers.includes(number));
}

// Marks a topic to be dropped, or takes that back. Either way it leaves any merge.
function toggleDrop(topic) {
  const withoutTopic = (numbers) => numbers.filter((number) => number !== topic.number);
  marks.drop = isDropped(topic) ? withoutTopic(marks.drop) : [...marks.drop, topic.number];
  marks.merge = marks.merge.map(withoutTopic).filter((merge) => merge.length > 1);
}

// Marks topics to be dropped, except those that have a name or a pending mark.
function markDrops(topics) {
  const untouched = topics.filter((topic) => nameOf(topic) === null && pendingMark(topic) === null);
  marks.drop.push(...untouched.map((topic) => topic.number));
}

// A layer's factors that will be neither dropped nor merged into another.
function remainingFactors(layer) {
  const remains = (factor) => !isDropped(factor) && mergeGroup(factor)[0] === factor;
  return model.layers[layer].filter(remains);
}

// The lists of a layer's factors that would have one name.
function nameClashes(layer) {
  const byName = new Map();
  for (const factor of remainingFactors(layer)) {
    const name = nameOf(factor);
    if (name === null) continue;
    if (!byName.has(name)) byName.set(name, []);
    byName.get(name).push(factor);
  }
  return [...byName.values()].filter((factors) => factors.length > 1);
}

// The marked names of a layer, by the numbers that their factors will have after the merges.
function namesToDownload(layer) {
  const names = {};
  for (const factor of remainingFactors(layer)) {
    const isMarked = mergeGroup(factor).some((member) => member.number in marks.names[layer]);
    if (isMarked) names[factor.number] = nameOf(factor);
  }
  return names;
}

function download() {
  const names = model.layers.map((_, layer) => namesToDownload(layer));
  const text = JSON.stringify({ model: model.fingerprint, ...marks, names }, null, 1) + "\n";
  const href = `data:application/json,${encodeURIComponent(text)}`;
  html("a", { href, download: "edits.json" }).click();
}

// Calls `change`, saves the marks, and redraws everything that shows them.
function changeMarks(change) {
  change();
  try {
    localStorage.setItem(storageKey, JSON.stringify(marks));
  } catch {}
  const trayHadFocus = tray.contains(document.activeElement);
  drawTray();
  for (const node of view.querySelectorAll(".live")) node.redraw();
  if (trayHadFocus) {
    const target = tray.querySelector("summary") ?? view.querySelector("h2");
    target.focus({ preventScroll: true });
  }
}

// A button that makes a change to the marks.
function markButton(label, change, attributes = {}) {
  const onclick = () => changeMarks(change);
  return html("button", { type: "button", onclick, ...attributes }, label);
}

// Links to factors, with "and" between them.
function factorLinks(factors) {
  const nodes = [];
  for (const factor of factors) {
    if (nodes.length > 0) nodes.push(" and ");
    nodes.push(html("a", { href: address(factor) }, `${noun(factor.layer)} ${factor.number}`));
  }
  return nodes;
}

// An item of the tray's list for each pending mark, with a button that undoes it.
function markItems() {
  const items = [];
  function addItem(text, undo) {
    const description = html("span", {}, text);
    const button = markButton("Undo", undo, { "aria-label": `Undo: ${description.textContent}` });
    items.push(html("li", {}, button, description));
  }
  for (const [index, numbers] of marks.merge.entries()) {
    addItem(["Merge ", factorLinks(numbers.map(topicOf))], () => marks.merge.splice(index, 1));
  }
  for (const [index, number] of marks.drop.entries()) {
    addItem(["Drop ", factorLinks([topicOf(number)])], () => marks.drop.splice(index, 1));
  }
  for (const [layer, names] of marks.names.entries()) {
    for (const [number, name] of Object.entries(names)) {
      const link = factorLinks([byNumber[layer].get(Number(number))]);
      const undo = () => delete names[number];
      if (name === null) addItem(["Remove the name of ", link], undo);
      else addItem(["Name ", link, " “", isolated(name), "”"], undo);
    }
  }
  return items;
}

// A message for each reason why the marks could not be applied.
function markProblems() {
  const problems = [];
  for (let layer = 0; layer < depth; layer++) {
    for (const factors of nameClashes(layer)) {
      const name = isolated(nameOf(factors[0]));
      const text = ["One name, “", name, "”, is given to ", factorLinks(factors), ". "];
      if (layer > 0) text.push("Rename one.");
      else text.push("Rename one, or ", markButton("Merge them", () => markMerge(factors)));
      problems.push(text);
    }
  }
  if (remainingFactors(0).length === 0) {
    problems.push("Every topic would be dropped. Keep at least one.");
  }
  return problems;
}

// Draws the tray that lists the pending marks. Without any, it is hidden.
function drawTray() {
  const items = markItems();
  const wasOpen = tray.querySelector("details")?.open;
  tray.hidden = items.length === 0;
  tray.replaceChildren();
  if (tray.hidden) return;

  const problems = markProblems();
  const disabled = problems.length > 0 ? "" : null;
  filled(tray, {}, [
    problems.map((text) => html("p", { class: "warning", role: "alert" }, text)),
    html(
      "details",
      { open: wasOpen ? "" : null },
      html("summary", {}, counted(items.length, "pending mark")),
      html("ul", {}, items),
    ),
    html(
      "div",
      { class: "controls" },
      html("button", { type: "button", onclick: download, disabled }, "Download the marks"),
      quiet("Then run ", html("code", {}, "dpfm edit MODEL edits.json")),
    ),
  ]);
}

// A list from which to choose one of the other topics, and a button that merges this one with it.
function mergeControls(topic) {
  const others = model.layers[0].filter((other) => other !== topic);
  others.sort((left, right) => left.number - right.number);
  const options = others.map((other) => {
    const label = nameOf(other) ?? leadingFeatures(other, 4).join(", ");
    return html("option", { value: other.number }, `${other.number}: ${label}`);
  });
  const prompt = html("option", { value: "" }, "Choose a topic");
  const choice = html("select", { required: "" }, prompt, options);
  function merge() {
    if (choice.reportValidity()) markMerge([topic, topicOf(Number(choice.value))]);
  }
  return [html("label", {}, "Merge with", choice), markButton("Merge", merge)];
}

// The controls of a factor's page. They stay in place as the marks change, so they keep the focus.
function markControls(factor) {
  const rename = () => markName(factor, nameInput.value);
  const nameInput = html("input", { dir: "auto", oninput: () => changeMarks(rename) });
  const dropButton = markButton("Drop", () => toggleDrop(factor));
  const nameLabel = html("label", {}, "Name", nameInput);
  const node = html("div", { class: "controls marking live" }, nameLabel);
  if (factor.layer === 0 && model.layers[0].length > 1) {
    node.append(...mergeControls(factor), dropButton);
  }
  node.redraw = () => {
    if (document.activeElement !== nameInput) nameInput.value = nameOf(factor) ?? "";
    dropButton.setAttribute("aria-pressed", isDropped(factor));
  };
  node.redraw();
  return node;
}
