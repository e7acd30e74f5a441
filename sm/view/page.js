"use strict";
// Names come from devices. They reach the page only through textContent and fillText.
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("fabric").textContent);
const canvas = byId("canvas"), pen = canvas.getContext("2d");

const nodes = data.nodes.map(([name, guid, type, level, lids, portGuids]) => ({
  name, guid, type, level, lids, cables: [], hosts: [], text: [name, guid, ...portGuids].join("\n").toLowerCase(),
}));
const cables = data.cables.map(([a, aPort, b, bPort, rate, mbps, load, health, errors, remarks]) => (
  { a: nodes[a], aPort, b: nodes[b], bPort, rate, mbps, load, health, errors, remarks }));
for (const cable of cables) {
  cable.a.cables.push(cable);
  if (cable.b !== cable.a) cable.b.cables.push(cable);
}
const farEnd = (cable, node) => cable.a === node ? cable.b : cable.a;
const switches = nodes.filter(node => node.level), trunks = cables.filter(cable => cable.a.level && cable.b.level);
const isSick = cable => cable.health === "bad" || cable.health === "silent" || cable.remarks.length > 0;

// Each mode sorts cables into classes. Later classes are drawn on top.
const GREY = "#56648a", RED = "#ff4d6d", AMBER = "#ffc857";
const HEAT = ["#3867d6", "#2fa4d9", "#35cfb0", "#c5e063", "#ffa53d"];
const HEALTHS = ["unknown", "good", "congested", "silent", "bad"];
const rates = [...new Map(cables.map(cable => [cable.rate, cable.mbps]))].sort((x, y) => y[1] - x[1]).map(rate => rate[0]);
const modes = {
  Load: {
    title: data.load === "planned" ? "Planned load, as a share of the busiest link" : "Load",
    classes: [["", GREY], ...HEAT.map((colour, i) => [`to ${20 * i + 20}%`, colour]), [data.load === "measured" ? "faulty" : "", RED]],
    of: cable => cable.health === "bad" ? 6 : cable.load < 0 ? 0 : Math.min(5, Math.ceil(cable.load / 20) || 1),
  },
  Health: {
    title: "Health",
    classes: [GREY, "#35cf90", AMBER, "#c792ff", RED].map((colour, i) => [HEALTHS[i], colour]),
    of: cable => Math.max(0, HEALTHS.indexOf(cable.health)),
  },
  Speed: {
    title: "Speed",
    classes: rates.map((rate, i) => [rate, [HEAT[1], HEAT[3], HEAT[4], "#c792ff", RED][Math.min(i, 4)]]),
    of: cable => rates.indexOf(cable.rate),
  },
};
if (!data.load) delete modes.Load;
if (data.load !== "measured") delete modes.Health;
const view = { zoom: 1, left: 0, width: 0, height: 0, mode: null, selected: null, matches: [], queued: false };
const colourOf = cable => view.mode.classes[view.mode.of(cable)][1];

// Layout: x runs from 0 to 1 in every row.

// Joins neighbours level by level, so that the leaves of one pod end up side by side.
function orderLeaves(rows) {
  for (const node of switches) node.group = { leaves: node.level === 1 ? [node] : [], members: [node] };
  const height = cable => Math.max(cable.a.level, cable.b.level);
  for (const { a, b } of trunks.filter(cable => cable.a.level !== cable.b.level).sort((x, y) => height(x) - height(y))) {
    if (a.group === b.group) continue;
    const [large, small] = a.group.members.length >= b.group.members.length ? [a.group, b.group] : [b.group, a.group];
    for (const leaf of small.leaves) large.leaves.push(leaf);
    for (const node of small.members) large.members.push(node), node.group = large;
  }
  rows[1] = [...new Set(rows[1].map(node => node.group))].flatMap(group => group.leaves);
}

function layOut() {
  const rows = [[], []], collator = new Intl.Collator("en", { numeric: true });
  for (const node of [...switches].sort((x, y) => collator.compare(x.name, y.name))) (rows[node.level] ??= []).push(node);
  for (const node of nodes.filter(node => !node.level)) {
    node.home = node.cables.map(cable => farEnd(cable, node)).find(far => far.level);
    (node.home ? node.home.hosts : rows[0]).push(node);
  }
  orderLeaves(rows);
  rows.forEach((row, level) => {
    for (const node of row) {
      const below = node.cables.map(cable => farEnd(cable, node)).filter(far => far.level && far.level < level);
      node.x = Math.round(1e6 * below.reduce((sum, far) => sum + far.x / below.length, 0));
    }
    row.sort((x, y) => x.x - y.x).forEach((node, i) => { node.x = (i + 0.5) / row.length; node.slot = 1 / row.length; });
  });
  return rows;
}
const rows = layOut(), topLevel = rows.length - 1;
const mostHosts = rows[1].reduce((most, node) => Math.max(most, node.hosts.length), 1);
const widestRow = rows.reduce((most, row) => Math.max(most, row.length), 1);

// Gives every node its box on the screen. A leaf's hosts hang below it; others' sit above theirs.
function place() {
  const span = (view.width - 90) * view.zoom, slot = span / Math.max(1, rows[1].length), room = view.height * 0.24;
  let columns = 1;
  while (columns < mostHosts && Math.min(slot * 0.85 / (columns + 1), 14) > room / Math.ceil(mostHosts / columns) * 0.8) columns++;
  const lines = Math.ceil(mostHosts / columns), cellWidth = Math.min(slot * 0.85 / columns, 16), cellHeight = Math.min(room / lines, 16);
  const leafY = view.height - 58 - lines * cellHeight;
  view.rowY = level => !level ? view.height - 14 : leafY - (level - 1) * (leafY - 50) / Math.max(1, topLevel - 1);
  for (const node of rows.flat()) {
    const w = Math.min(node.slot * span * 0.85, node.level ? 130 : 14);
    node.box = { x: 70 + view.left + node.x * span, y: view.rowY(node.level), w, h: node.level ? 16 : 12 };
    const across = Math.min(node.hosts.length, node.level === 1 ? columns : 6);
    const width = node.level === 1 ? cellWidth : Math.min(w / across, 8), height = node.level === 1 ? cellHeight : -7;
    node.hosts.forEach((host, i) => {
      host.box = {
        x: node.box.x + (i % across - (across - 1) / 2) * width,
        y: node.box.y + Math.sign(height) * 13 + (Math.floor(i / across) + 0.5) * height,
        w: width * 0.82, h: Math.abs(height) * 0.78,
      };
    });
  }
}

// Drawing

function traceCable({ a: { box: a }, b: { box: b } }) {
  if (Math.max(a.x, b.x) < 0 || Math.min(a.x, b.x) > view.width) return;
  pen.moveTo(a.x, a.y);
  if (a.y !== b.y) return pen.lineTo(b.x, b.y);
  const lift = 24 + (a.y - 40) * (topLevel > 1 ? 0.3 : 1.3) * Math.min(1, Math.abs(a.x - b.x) / (view.width * view.zoom)) ** 0.6;
  const spread = a === b ? 14 : 0;
  pen.bezierCurveTo(a.x - spread, a.y - lift, b.x + spread, b.y - lift, b.x, b.y);
}

// One cable at a time: a rasteriser is far slower on a single path that crosses itself so often.
function strokeCables(list, colour, alpha, width) {
  Object.assign(pen, { strokeStyle: colour, globalAlpha: alpha, lineWidth: width });
  for (const cable of list) {
    pen.beginPath();
    traceCable(cable);
    pen.stroke();
  }
  pen.globalAlpha = 1;
}

// A rare class stands out. Of a huge one only a share is drawn, which looks the same.
function drawTrunks() {
  const nearby = ({ box }) => box.x > -200 && box.x < view.width + 200;
  const shown = trunks.filter(cable => nearby(cable.a) || nearby(cable.b)), classes = view.mode.classes.map(() => []);
  for (const cable of shown) classes[cable.class].push(cable);
  classes.forEach((list, i) => {
    const share = Math.min(1, 3000 / list.length), colour = view.mode.classes[i][1];
    const alpha = Math.max(0.07, Math.min(0.9, 7 / Math.sqrt(list.length * share))) * (view.selected ? 0.25 : 1);
    strokeCables(list.filter(cable => cable.lot < share), colour, alpha, colour === RED && list.length < 50 ? 2 : 1);
  });
}

function drawNode(node) {
  const { x, y, w, h } = node.box;
  if (x + w < 0 || x - w > view.width) return;
  pen.fillStyle = node.colour;
  pen.fillRect(x - w / 2, y - h / 2, Math.max(w, 0.6), h);
  if (!node.level || w < 34) return;
  pen.fillStyle = "#0d1320";
  const fits = Math.floor(w / 5.6);
  pen.fillText(node.name.length > fits ? "…" + node.name.slice(1 - fits) : node.name, x, y + 1, w - 4);
}

function ring({ box }, colour) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: 2 });
  pen.strokeRect(box.x - box.w / 2 - 2, box.y - box.h / 2 - 2, box.w + 4, box.h + 4);
}

function draw() {
  view.queued = false;
  Object.assign(view, { width: canvas.clientWidth, height: canvas.clientHeight });
  Object.assign(canvas, { width: view.width * devicePixelRatio, height: view.height * devicePixelRatio });
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "10px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  place();
  drawTrunks();
  for (const cable of view.selected?.cables ?? [])
    if (view.selected.level === 0 || farEnd(cable, view.selected).home !== view.selected) strokeCables([cable], colourOf(cable), 1, 1.6);
  nodes.forEach(drawNode);
  for (const node of view.matches.slice(0, 2000)) ring(node, AMBER);
  if (view.selected) ring(view.selected, "#fff");
  pen.fillStyle = "#0d1320e0";
  pen.fillRect(0, 0, 62, view.height);
  Object.assign(pen, { fillStyle: "#8d9bb8", textAlign: "left", font: "11px system-ui, sans-serif" });
  for (let level = 1; level <= topLevel; level++) pen.fillText(level === 1 ? "Leaves" : `Level ${level}`, 12, view.rowY(level));
  pen.fillText("Hosts", 12, view.rowY(1) + 30);
}

function redraw() {
  view.left = Math.min(0, Math.max(view.left, (view.width - 90) * (1 - view.zoom)));
  if (!view.queued) requestAnimationFrame(draw);
  view.queued = true;
}

// The panel

function element(tag, text, ...children) {
  const made = Object.assign(document.createElement(tag), { textContent: text });
  made.append(...children);
  return made;
}

function entry(title, detail, colour, node) {
  const button = element("button", title, element("small", detail));
  button.style.borderLeftColor = colour;
  button.onclick = () => select(node, true);
  return button;
}

const count = number => number.toLocaleString("en");
const noun = (number, one, many) => (number === 1 ? one : many);
const describeNode = node => [node.type.replace("_", " "), node.guid, ...node.lids.map(lid => `LID ${lid}`)].join(" · ");
const describeCable = cable => [
  cable.rate, cable.load >= 0 && `${cable.load}% load`, cable.errors && `${count(cable.errors)} recent ${noun(cable.errors, "error", "errors")}`,
  ...cable.remarks.map(remark => remark.replaceAll("_", " ")),
].filter(Boolean).join(" · ");
const cableEntry = cable => entry(`${cable.a.name}[${cable.aPort}] ↔ ${cable.b.name}[${cable.bPort}]`,
  describeCable(cable), colourOf(cable), cable.a);

function section(title, list, limit, toEntry) {
  if (!list.length) return [];
  const more = list.length > limit ? [element("p", `and ${count(list.length - limit)} more`)] : [];
  return [element("h3", title), ...list.slice(0, limit).map(toEntry), ...more];
}

function nodePanel(node) {
  const ports = cable => cable.a === node ? [cable.aPort, cable.bPort] : [cable.bPort, cable.aPort];
  const toEntry = cable => entry(`${ports(cable)[0]} → ${farEnd(cable, node).name}[${ports(cable)[1]}]`,
    describeCable(cable), colourOf(cable), farEnd(cable, node));
  return [element("h2", node.name), element("p", describeNode(node)),
    ...section("Ports", [...node.cables].sort((x, y) => ports(x)[0] - ports(y)[0]), 254, toEntry)];
}

function overviewPanel() {
  const sick = cables.filter(isSick).sort((x, y) => HEALTHS.indexOf(y.health) - HEALTHS.indexOf(x.health) || y.errors - x.errors);
  const busiest = cables.filter(cable => cable.load > 0).sort((x, y) => y.load - x.load).slice(0, 8);
  const levels = rows.slice(1).map((row, i) => element("p", `${i ? `Level ${i + 1}` : "Leaves"}: ${count(row.length)} ${noun(row.length, "switch", "switches")}`));
  return [element("h2", "Overview"), ...levels.reverse(), ...section("Needs attention", sick, 50, cableEntry),
    ...section("Busiest links", busiest, 8, cableEntry)];
}

function showPanel() {
  const found = () => [element("h2", `${count(view.matches.length)} found`),
    ...section("Nodes", view.matches, 100, node => entry(node.name, describeNode(node), node.colour, node))];
  byId("panel").replaceChildren(...view.selected ? nodePanel(view.selected) : byId("search").value.trim() ? found() : overviewPanel());
  redraw();
}

// Controls

function select(node, reveal) {
  view.selected = node;
  if (node && reveal) {
    const anchor = node.home ?? node;
    view.zoom = Math.max(view.zoom, 70 / anchor.slot / (view.width - 90));
    view.left = view.width / 2 - 70 - anchor.x * (view.width - 90) * view.zoom;
  }
  showPanel();
}

function setMode(name) {
  view.mode = modes[name];
  for (const cable of cables) cable.class = view.mode.of(cable);
  for (const node of nodes) {
    const worst = node.cables.reduce((most, cable) => Math.max(most, cable.class), -1);
    const colour = view.mode.classes[worst]?.[1] ?? GREY;
    node.colour = node.level && colour !== RED ? "#b9c7e4" : colour;
  }
  for (const button of byId("modes").children) button.setAttribute("aria-pressed", button.textContent === name);
  byId("legend").replaceChildren(view.mode.title, ...view.mode.classes.filter(([label]) => label).flatMap(([label, colour]) => {
    const swatch = element("i", "");
    swatch.style.background = colour;
    return [swatch, label];
  }));
  showPanel();
}

function search() {
  const wanted = byId("search").value.trim().toLowerCase(), lid = /^\d+$/.test(wanted) ? Number(wanted) : 0;
  const exact = node => node.lids.includes(lid) || node.name.toLowerCase() === wanted;
  const partial = node => lid && wanted.length < 6 ? node.name.includes(wanted) : node.text.includes(wanted);
  view.matches = wanted ? [...nodes.filter(exact), ...nodes.filter(node => !exact(node) && partial(node))] : [];
  select(view.matches.length === 1 ? view.matches[0] : null, true);
}

function nodeAt({ offsetX, offsetY }) {
  let nearest = null, least = 5;
  for (const node of nodes) {
    const { x, y, w, h } = node.box;
    const distance = Math.max(Math.abs(offsetX - x) - w / 2, Math.abs(offsetY - y) - h / 2);
    if (distance < least) nearest = node, least = distance;
  }
  return nearest;
}

function showTip(event) {
  const node = nodeAt(event), tip = byId("tip");
  tip.hidden = !node;
  if (!node) return;
  tip.textContent = `${node.name}\n${describeNode(node)}`;
  tip.style.left = `${Math.max(0, Math.min(event.offsetX + 14, view.width - tip.offsetWidth))}px`;
  tip.style.top = `${Math.min(event.offsetY + 16, view.height - tip.offsetHeight)}px`;
}

let drag = null;
canvas.onpointerdown = event => {
  drag = { x: event.clientX, left: view.left, moved: false };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = event => {
  if (!drag) return showTip(event);
  drag.moved ||= Math.abs(event.clientX - drag.x) > 3;
  view.left = drag.left + event.clientX - drag.x;
  redraw();
};
canvas.onpointerup = event => {
  if (!drag?.moved) select(nodeAt(event), false);
  drag = null;
};
canvas.onpointerleave = () => { byId("tip").hidden = true; };
canvas.addEventListener("wheel", event => {
  const zoom = Math.min(Math.max(1, widestRow / 4), Math.max(1, view.zoom * Math.exp(-event.deltaY / 300))), x = event.offsetX - 70;
  event.preventDefault();
  view.left = x - (x - view.left) * zoom / view.zoom - event.deltaX;
  view.zoom = zoom;
  redraw();
}, { passive: false });
byId("search").oninput = search;
byId("search").onkeydown = event => event.key === "Enter" && select(view.matches[0], true);
byId("fit").onclick = () => {
  byId("search").value = "";
  view.zoom = 1;
  search();
};
onresize = redraw;

cables.forEach((cable, i) => { cable.lot = i * 0.6180339887 % 1; });
for (const name in modes) byId("modes").append(Object.assign(element("button", name), { onclick: () => setMode(name) }));
byId("summary").append(...[[switches.length, " switch · ", " switches · "],
  [nodes.length - switches.length, " host · ", " hosts · "], [cables.length, " cable", " cables"]]
  .flatMap(([number, ...labels]) => [element("b", count(number)), noun(number, ...labels)]));
setMode(Object.keys(modes)[0]);
draw();
