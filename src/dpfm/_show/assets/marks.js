// Names, merges and drops that wait to be downloaded. The page never changes the model.

const tray = document.getElementById("marks");
const topicOf = (number) => byNumber[0].get(number);
const marks = { names: model.layers.map(() => ({})), merge: [], drop: [] };

// Marks outlive a reload, if the browser allows it, until the model or its names change.
const storageKey = JSON.stringify(["dpfm", model.fingerprint, model.layers.flat().map((own) => own.name)]);
try {
  Object.assign(marks, JSON.parse(localStorage.getItem(storageKey)));
} catch {}

const isDropped = (factor) => !factor.layer && marks.drop.includes(factor.number);

// The factors that will be one with it. The first keeps its number.
const partners = (factor) =>
  (!factor.layer && marks.merge.find((own) => own.includes(factor.number))?.map(topicOf)) || [factor];

function nameOf(factor) {
  const group = partners(factor);
  const marked = group.map((own) => marks.names[own.layer][own.number]).find((name) => name !== undefined);
  return marked === undefined ? (group.find((own) => own.name !== null)?.name ?? null) : marked;
}

function pendingMark(factor) {
  const others = partners(factor).filter((own) => own !== factor);
  return isDropped(factor) ? "to drop" : others.length > 0 && `to merge with ${others.map((own) => own.number).join(", ")}`;
}

function markName(factor, text) {
  const [group, names] = [partners(factor), marks.names[factor.layer]];
  for (const own of group) delete names[own.number];
  if ((text.trim() || null) !== nameOf(factor)) names[group[0].number] = text.trim() || null;
}

function markMerge(topics) {
  const numbers = [...new Set(topics.flatMap(partners))].map((own) => own.number);
  marks.merge = [...marks.merge.filter((own) => !numbers.includes(own[0])), numbers];
  marks.drop = marks.drop.filter((own) => !numbers.includes(own));
}

function toggleDrop(topic) {
  const without = (numbers) => numbers.filter((own) => own !== topic.number);
  marks.drop = isDropped(topic) ? without(marks.drop) : [...marks.drop, topic.number];
  marks.merge = marks.merge.map(without).filter((own) => own.length > 1);
}

const remaining = (layer) => model.layers[layer].filter((own) => !isDropped(own) && partners(own)[0] === own);

// Lists of factors that would have one name.
function clashes(layer) {
  const byName = new Map();
  for (const own of remaining(layer)) byName.set(nameOf(own), [...(byName.get(nameOf(own)) ?? []), own]);
  byName.delete(null);
  return [...byName.values()].filter((own) => own.length > 1);
}

function download() {
  const isMarked = (factor) => partners(factor).some((own) => own.number in marks.names[own.layer]);
  const names = model.layers.map((_, layer) =>
    Object.fromEntries(remaining(layer).filter(isMarked).map((own) => [own.number, nameOf(own)])),
  );
  const text = JSON.stringify({ model: model.fingerprint, ...marks, names }, null, 1);
  html("a", { href: `data:application/json,${encodeURIComponent(`${text}\n`)}`, download: "edits.json" }).click();
}

function changeMarks(change) {
  change();
  try {
    localStorage.setItem(storageKey, JSON.stringify(marks));
  } catch {}
  const inTray = tray.contains(document.activeElement);
  drawTray();
  for (const node of view.querySelectorAll(".live")) node.redraw();
  if (inTray) (tray.querySelector("summary") ?? view.querySelector("h2")).focus({ preventScroll: true });
}

const action = (label, change, attributes = {}) =>
  html("button", { type: "button", onclick: () => changeMarks(change), ...attributes }, label);

function drawTray() {
  const links = (factors) =>
    factors.map((own, at) => [at > 0 && " and ", html("a", { href: address(own) }, `${noun(own.layer)} ${own.number}`)]);
  const line = (text, undo) => {
    const said = html("span", {}, text);
    return html("li", {}, action("Undo", undo, { "aria-label": `Undo: ${said.textContent}` }), said);
  };
  const lines = [
    ...marks.merge.map((own, at) => line(["Merge ", links(own.map(topicOf))], () => marks.merge.splice(at, 1))),
    ...marks.drop.map((own, at) => line(["Drop ", links([topicOf(own)])], () => marks.drop.splice(at, 1))),
    ...marks.names.flatMap((names, layer) =>
      Object.entries(names).map(([number, name]) => {
        const link = links([byNumber[layer].get(Number(number))]);
        const text = name === null ? ["Remove the name of ", link] : ["Name ", link, " “", html("bdi", {}, name), "”"];
        return line(text, () => delete names[number]);
      }),
    ),
  ];
  const faults = model.layers.flatMap((_, layer) => clashes(layer)).map((own) => [
    ["One name, “", html("bdi", {}, nameOf(own[0])), "”, is given to ", links(own), ". "],
    own[0].layer ? "Rename one." : ["Rename one, or ", action("Merge them", () => markMerge(own))],
  ]);
  if (!remaining(0).length) faults.push("Every topic would be dropped. Keep at least one.");
  const open = tray.querySelector("details")?.open ? "" : null;
  tray.hidden = !lines.length;
  tray.replaceChildren();
  if (tray.hidden) return;
  filled(tray, {}, [
    faults.map((text) => html("p", { class: "warning", role: "alert" }, text)),
    html("details", { open }, html("summary", {}, counted(lines.length, "pending mark")), html("ul", {}, lines)),
    html(
      "div",
      { class: "controls" },
      html("button", { type: "button", onclick: download, disabled: faults.length ? "" : null }, "Download the marks"),
      quiet("Then run ", html("code", {}, "dpfm edit MODEL edits.json")),
    ),
  ]);
}

// Its controls stay in place as the marks change, so that they keep the focus.
function markControls(factor) {
  const name = html("input", { dir: "auto", oninput: () => changeMarks(() => markName(factor, name.value)) });
  const others = model.layers[0].filter((own) => own !== factor).sort((left, right) => left.number - right.number);
  const option = (own) =>
    html("option", { value: own.number }, `${own.number}: ${nameOf(own) ?? leadingFeatures(own, 4).join(", ")}`);
  const choice = html("select", { required: "" }, html("option", { value: "" }, "Choose a topic"), others.map(option));
  const merge = action("Merge", () => choice.reportValidity() && markMerge([factor, topicOf(Number(choice.value))]));
  const drop = action("Drop", () => toggleDrop(factor));
  const node = html(
    "div",
    { class: "controls marking live" },
    html("label", {}, "Name", name),
    !factor.layer && others.length > 0 && [html("label", {}, "Merge with", choice), merge, drop],
  );
  node.redraw = () => {
    if (document.activeElement !== name) name.value = nameOf(factor) ?? "";
    drop.setAttribute("aria-pressed", isDropped(factor));
  };
  node.redraw();
  return node;
}
