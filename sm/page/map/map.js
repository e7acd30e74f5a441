// The map as a whole: its canvas, buttons, legend and tip.
import { byId, html, patch } from "../dom.js";
import { layOut } from "../layout/layout.js";
import { cablePlace, go, goInstead, here, nodePlace } from "../place.js";
import { cableName, cableSummary, nodeSummary } from "../words.js";
import { thingAt } from "./boxes.js";
import { aim, camera, pan, reveal, screenSize, zoomBy } from "./camera.js";
import { chosenMode, modesOf } from "./colours.js";
import { listenToGestures, ZOOM_STEP } from "./gestures.js";
import { paint } from "./paint.js";

const MOUSE_REACH = 5, FINGER_REACH = 14;
const NO_SPOT = { nodes: [], cables: [], marked: [], named: [] };
const scene = { fabric: null, layout: null, spot: NO_SPOT, layers: [], isQueued: false };

function measure() {
  const { clientWidth: width, clientHeight: height } = byId("canvas");
  Object.assign(screenSize, { width, height });
}

function draw() {
  const canvas = byId("canvas"), pen = canvas.getContext("2d"), density = Math.min(devicePixelRatio, 2);
  scene.isQueued = false;
  measure();
  aim(scene.layout, {});
  Object.assign(canvas, { width: screenSize.width * density, height: screenSize.height * density });
  pen.scale(density, density);
  scene.layers = paint(pen, scene.fabric, scene.layout, scene.spot);
}

function redraw() {
  if (!scene.isQueued && scene.fabric) requestAnimationFrame(draw);
  scene.isQueued = Boolean(scene.fabric);
}

function showKey(fabric, isLive) {
  const modes = modesOf(fabric), chosen = chosenMode(fabric);
  const troubles = isLive ? [["faulty", "error"], ["gone", "gone"], ["drained or held", "held"]] : [];
  patch(byId("modes"), Object.keys(modes).map(name => html("button", { "aria-pressed": String(name === chosen) }, name)));
  patch(byId("legend"), [html("span", {}, modes[chosen].title),
    [...modes[chosen].key, ...troubles].map(([label, tone]) => html("span", { class: `swatch ${tone}` }, label))]);
}

const sameItems = (a, b) => a.length === b.length && a.every((item, i) => item === b[i]);

// It draws only if `hasChanged`, or if the spot is another.
export function showMap(fabric, given, hasChanged, isLive) {
  const spot = { ...NO_SPOT, ...given };
  spot.nodes = [...new Set([...spot.marked, ...spot.nodes, ...spot.cables.flatMap(cable => [cable.a, cable.b])])];
  if (fabric !== scene.fabric) Object.assign(scene, { fabric, layout: layOut(fabric), layers: [] });
  if (hasChanged || !sameItems(spot.nodes, scene.spot.nodes) || !sameItems(spot.cables, scene.spot.cables)) redraw();
  scene.spot = spot;
  showKey(fabric, isLive);
}

// To where it was, or else to the spot and its surroundings.
export function moveMap(earlier) {
  measure();
  if (earlier) aim(scene.layout, earlier);
  else reveal(scene.layout, [...scene.spot.nodes, ...scene.spot.around ?? []]);
  redraw();
}

const pointedAt = (x, y, reach) => x !== undefined && thingAt(scene.fabric, scene.layout, scene.layers, x, y, reach);

function hover(x, y) {
  const thing = pointedAt(x, y, MOUSE_REACH), tip = byId("tip");
  tip.hidden = !thing;
  byId("canvas").classList.toggle("pointing", Boolean(thing));
  if (!thing) return;
  tip.textContent = thing.node ? `${thing.node.label}\n${nodeSummary(thing.node)}` : `${cableName(thing.cable)}\n${cableSummary(thing.cable)}`;
  tip.style.left = `${Math.max(0, Math.min(x + 14, screenSize.width - tip.offsetWidth))}px`;
  tip.style.top = `${y + 18 + tip.offsetHeight < screenSize.height ? y + 18 : y - 12 - tip.offsetHeight}px`;
}

// What was clicked is in sight, so the map stays still. A click on nothing lets go of a node or cable.
function pick(x, y, isTouch) {
  const thing = pointedAt(x, y, isTouch ? FINGER_REACH : MOUSE_REACH), stance = { camera: { ...camera }, scroll: 0 };
  if (thing) go(thing.node ? nodePlace(thing.node) : cablePlace(thing.cable), stance);
  else if (here().node) go({}, stance);
}

// `moved` is called when the reader has moved the camera.
export function startMap(moved) {
  const once = action => (...given) => scene.fabric && action(...given);
  const moving = move => once((...given) => {
    move(scene.layout, ...given);
    hover();
    redraw();
    moved();
  });
  const actions = { pan: moving(pan), zoom: moving(zoomBy), fit: moving(layout => reveal(layout, [])), pick: once(pick), hover: once(hover) };
  listenToGestures(byId("canvas"), actions);
  byId("zoom-in").addEventListener("click", () => actions.zoom(ZOOM_STEP));
  byId("zoom-out").addEventListener("click", () => actions.zoom(1 / ZOOM_STEP));
  byId("fit").addEventListener("click", actions.fit);
  byId("modes").addEventListener("click", ({ target }) => {
    if (target.matches("button")) goInstead({ ...here(), colour: target.textContent }, { camera: { ...camera }, scroll: byId("panel").scrollTop });
  });
  // The first map fills the legend, and so is already drawn at the size that this reports.
  new ResizeObserver(() => {
    const { clientWidth, clientHeight } = byId("canvas");
    if (clientWidth !== screenSize.width || clientHeight !== screenSize.height) redraw();
  }).observe(byId("frame"));
}
