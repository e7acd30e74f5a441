// Draws the map. `spot` is what the panel is about: the `nodes` and `cables` that stay bright, and of
// those nodes the ones that are `marked` with a frame or only `named`.
import { groupBy } from "../fabric.js";
import { courseOf, placeBoxes } from "./boxes.js";
import { screenSize } from "./camera.js";
import { colour, DASHES, TROUBLE_TONES } from "./colours.js";

// Beyond so many cables, an even sample looks the same and is drawn in time.
const CABLES_MAX = 2500, MARKS_MAX = 100, CALLOUTS_MAX = 40, GOLDEN = 0.6180339887;
// The pixels into which a letter can be squeezed and still be read.
const NARROW_LETTER = 4.8;

const isOnScreen = ({ box }, margin = 0) => box.x + box.w + margin > 0 && box.x - box.w - margin < screenSize.width
  && box.y + box.h + margin > 0 && box.y - box.h - margin < screenSize.height;
const mayCross = ({ a: { box: a }, b: { box: b } }) => Math.max(a.x, b.x) > 0 && Math.min(a.x, b.x) < screenSize.width;
const isTiny = ({ box }) => Math.min(box.w, box.h) <= 5;
const sample = (list, most) => (list.length > most ? list.filter((_, i) => i * GOLDEN % 1 < most / list.length) : list);

// One cable at a time: a rasteriser is far slower on a single path that crosses itself so often.
function strokeCables(pen, layout, cables, tone, alpha, width) {
  Object.assign(pen, { strokeStyle: colour(tone), globalAlpha: alpha, lineWidth: width });
  pen.setLineDash(DASHES[tone] ?? []);
  for (const cable of cables) {
    const [x0, y0, x1, y1, cx, cy] = courseOf(layout, cable);
    pen.beginPath();
    pen.moveTo(x0, y0);
    if (cx === undefined) pen.lineTo(x1, y1);
    else pen.quadraticCurveTo(cx, cy, x1, y1);
    pen.stroke();
  }
  pen.setLineDash([]);
  pen.globalAlpha = 1;
}

// A rare tone stands out, and none of its cables is left out. Returns those that it drew.
function drawCables(pen, layout, cables, strength, width) {
  const lots = [...groupBy(cables, cable => cable.isFar).values()].flatMap(some => [...groupBy(some, cable => cable.tone).values()]);
  return lots.sort((x, y) => y.length - x.length).flatMap(lot => {
    const drawn = sample(lot, Math.max(200, CABLES_MAX * lot.length / cables.length));
    const alpha = Math.min(1, Math.max(0.1, strength / Math.sqrt(drawn.length)));
    strokeCables(pen, layout, drawn, lot[0].tone, alpha * (lot[0].isFar && width === 1 ? 0.45 : 1), width);
    return drawn;
  });
}

// Both ends of a name tell, so it is the middle that goes.
function elided(node, pixels) {
  const fits = Math.floor(pixels / NARROW_LETTER), head = Math.floor(fits / 3) - 1, { label } = node;
  return label.length <= fits ? label : `${label.slice(0, head)}…${label.slice(head + 2 - fits)}`;
}

const showsLabel = ({ level, box: { w, h } }) => level && Math.min(w, h) >= 10 && Math.max(w, h) >= 6 * NARROW_LETTER + 4;

function drawLabel(pen, node) {
  const { x, y, w, h } = node.box;
  pen.save();
  pen.translate(x, y);
  if (h > w) pen.rotate(-Math.PI / 2);
  pen.fillText(elided(node, Math.max(w, h) - 4), 0, 1, Math.max(w, h) - 4);
  pen.restore();
}

// What has gone is hollow.
function drawNodes(pen, nodes, isFaint) {
  for (const [tone, lot] of groupBy(nodes, node => node.tone)) {
    Object.assign(pen, { fillStyle: colour(tone), globalAlpha: isFaint ? 0.28 : 1 });
    for (const { box: { x, y, w, h } } of lot) pen.fillRect(x - w / 2, y - h / 2, Math.max(w, 0.6), h);
    Object.assign(pen, { fillStyle: colour("back"), globalAlpha: 1 });
    for (const { box: { x, y, w, h } } of tone === "gone" ? lot.filter(node => !isTiny(node)) : [])
      pen.fillRect(x - w / 2 + 1.5, y - h / 2 + 1.5, w - 3, h - 3);
    pen.fillStyle = colour(tone === "gone" ? tone : isFaint ? "dim" : "back");
    for (const node of lot.filter(showsLabel)) drawLabel(pen, node);
  }
}

// A ring for what is too small to notice, and otherwise a frame.
function mark(pen, { box: { x, y, w, h } }, tone) {
  Object.assign(pen, { strokeStyle: colour(tone), lineWidth: 1.5 });
  pen.beginPath();
  if (Math.max(w, h) < 8) pen.arc(x, y, 7, 0, 2 * Math.PI);
  else pen.rect(x - w / 2 - 2.5, y - h / 2 - 2.5, w + 5, h + 5);
  pen.stroke();
}

// `taken` has the texts so far, which it must not cover.
function callOut(pen, text, x, y, tone, taken) {
  const half = pen.measureText(text).width / 2 + 4;
  const centre = Math.max(half + 2, Math.min(x, screenSize.width - half - 2)), middle = Math.max(9, y);
  if (taken.some(other => Math.abs(other.centre - centre) < other.half + half + 2 && Math.abs(other.middle - middle) < 17)) return;
  taken.push({ centre, middle, half });
  pen.fillStyle = `${colour("back")}e6`;
  pen.fillRect(centre - half, middle - 8, 2 * half, 16);
  pen.fillStyle = colour(tone);
  pen.fillText(text, centre, middle + 1);
}

// What the names of a group have in common, up to a separator.
function groupName(group) {
  const first = group[0].label;
  let length = 0;
  while (length < first.length && group.every(node => node.label[length] === first[length])) length++;
  return first.slice(0, length).replace(/[-_ ./(][^-_ ./(]*$/, "");
}

function drawCaptions(pen, layout, named) {
  const taken = [], mean = (group, axis) => group.reduce((sum, node) => sum + node.box[axis] / group.length, 0);
  pen.font = "11px system-ui, sans-serif";
  for (const node of named.filter(each => isOnScreen(each)).slice(0, CALLOUTS_MAX)) {
    const { x, y, w, h } = node.box, isLegible = showsLabel(node) && elided(node, Math.max(w, h) - 4) === node.label;
    if (!isLegible) callOut(pen, node.label, x, node.level ? y - h / 2 - 13 : Math.min(y + h / 2 + 15, screenSize.height - 9), "text", taken);
  }
  layout.rows?.forEach(([first], level) => {
    if (first && level) callOut(pen, level === 1 ? "Leaves" : `Level ${level}`, 0, first.box.y - first.box.h / 2 - 13, "dim", taken);
  });
  for (const group of layout.groups ?? []) {
    const x = mean(group, "x"), y = mean(group, "y"), name = groupName(group);
    if (name && group.length > 2 && x > 0 && x < screenSize.width && y > 0) callOut(pen, name, x, y, "dim", taken);
  }
}

// Returns the cables that it drew, in layers, the topmost first.
export function paint(pen, fabric, layout, spot) {
  placeBoxes(fabric, layout);
  const isTroubled = each => TROUBLE_TONES.includes(each.tone), inSpot = new Set(spot.nodes), isDimmed = inSpot.size > 0;
  const trunks = fabric.trunks.filter(mayCross), nodes = fabric.nodes.filter(node => isOnScreen(node) && node.box !== node.home?.box);
  const sound = trunks.filter(cable => !isTroubled(cable) && (isOnScreen(cable.a, 200) || isOnScreen(cable.b, 200)));
  // A host stands for its own cable, unless that is one of the two ends of a path.
  const between = spot.cables.filter(({ a, b }) => a.home !== b && b.home !== a), lit = spot.cables.length - between.length > 2 ? between : spot.cables;
  const layers = [
    drawCables(pen, layout, sound, isDimmed ? Math.min(2, 0.22 * Math.sqrt(sound.length)) : 8, 1),
    drawCables(pen, layout, trunks.filter(isTroubled), 14, 2),
    drawCables(pen, layout, lit, 14, lit.length < 12 ? 3 : 1.5),
  ];
  Object.assign(pen, { font: "10px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
  for (const [isFaint, lot] of groupBy(nodes, node => isDimmed && !inSpot.has(node) && !isTroubled(node))) drawNodes(pen, lot, isFaint);
  for (const node of sample(nodes.filter(each => isTroubled(each) && isTiny(each)), MARKS_MAX)) mark(pen, node, node.tone);
  for (const node of spot.marked.slice(0, MARKS_MAX)) mark(pen, node, "text");
  drawCaptions(pen, layout, [...spot.marked.length <= CALLOUTS_MAX ? spot.marked : [], ...spot.named]);
  return layers.reverse();
}
