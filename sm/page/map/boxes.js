// Where each node and cable is on the screen, and which of them is at a pixel.
import { camera, screenSize, spans } from "./camera.js";

const LETTER_WIDTH = 5.6, LETTERS_MAX = 20, FLAT_HEIGHT = 18, CURVE_STEPS = 12;

function setBox({ box }, x, y, w, h) {
  box.x = x;
  box.y = y;
  box.w = w;
  box.h = h;
}

// The largest cells in which so many fit a space: [columns, cell width, cell height].
function hostGrid(count, width, height, cellMax) {
  let columns = 1;
  while (columns < count && Math.min(width / (columns + 1), cellMax) > 0.8 * height / Math.ceil(count / columns)) columns++;
  return [columns, Math.min(width / columns, cellMax), Math.min(height / Math.ceil(count / columns), cellMax)];
}

// With a negative cell height they stand above it.
function placeHosts(node, [columns, width, height]) {
  const across = Math.min(node.hosts.length, columns), { x, y, h } = node.box;
  const edge = y + Math.sign(height) * (h / 2 + Math.min(4, h / 4));
  node.hosts.forEach((host, i) => setBox(host, x + (i % across - (across - 1) / 2) * width,
    edge + (Math.floor(i / across) + 0.5) * height, width * 0.82, Math.abs(height) * 0.78));
}

// Where names do not fit across their boxes, the boxes stand upright.
function rowBox(row, span, pitch) {
  const width = Math.min(0.88 * span / row.length, 150);
  const wanted = 8 + LETTER_WIDTH * Math.min(LETTERS_MAX, row.reduce((most, node) => Math.max(most, node.label.length), 0));
  const upright = Math.min(wanted, 0.4 * pitch);
  return width < 0.88 * wanted && width >= 10 && upright > Math.max(width, 2 * FLAT_HEIGHT) ? [Math.min(width, FLAT_HEIGHT), upright] : [width, FLAT_HEIGHT];
}

function placeTiers({ rows, heights }, span) {
  const { width, height } = screenSize, levels = rows.length - 1;
  const mostHosts = rows[1].reduce((most, node) => Math.max(most, node.hosts.length), 1);
  const grid = hostGrid(mostHosts, 0.85 * span / Math.max(1, rows[1].length), 0.2 * height, 16);
  const sizes = rows.map(row => rowBox(row, span, 0.75 * height / levels));
  const bottom = height - (rows[0].length ? 44 : 14) - Math.ceil(mostHosts / grid[0]) * grid[2] - sizes[1][1] / 2;
  const top = 34 + sizes[levels][1] / 2;
  rows.forEach((row, level) => {
    const y = !level ? height - 18 : levels === 1 ? Math.min(bottom, height / 2) : bottom - heights[level] * (bottom - top);
    const [w, h] = level ? sizes[level] : [Math.min(sizes[0][0], 14), 12];
    for (const node of row) {
      setBox(node, width / 2 + (node.x - camera.x) * span, y, w, h);
      const across = Math.min(node.hosts.length, 6);
      placeHosts(node, level === 1 ? grid : [across, Math.min(w / across, 8), -7]);
    }
  });
}

function placePlane(layout, across, down) {
  const slot = across / layout.width;
  for (const node of layout.placed) {
    setBox(node, screenSize.width / 2 + (node.x - camera.x) * across, screenSize.height / 2 + (node.y - camera.y) * down,
      slot * (node.level ? 0.78 : 0.15), Math.min(slot * 0.3, FLAT_HEIGHT + 2));
    placeHosts(node, hostGrid(node.hosts.length, slot * 0.7, slot * 0.26, Math.min(slot * 0.17, 16)));
  }
}

export function placeBoxes(fabric, layout) {
  const [across, down] = spans(layout);
  if (layout.rows) placeTiers(layout, across);
  else placePlane(layout, across, down);
  // An aggregation node is inside its switch.
  for (const node of fabric.nodes) if (node.type === "aggregation_node" && node.home) node.box = node.home.box;
}

function tierCourse({ a: { box: a }, b: { box: b }, lane }) {
  const shift = lane * Math.min(a.w, b.w, 24) * 0.7, down = Math.sign(b.y - a.y);
  if (down) return [a.x + shift, a.y + down * a.h / 2, b.x + shift, b.y - down * b.h / 2];
  const y = a.y - a.h / 2, lift = Math.min(2 * y - 8, 30 + 0.25 * Math.abs(a.x - b.x), 160) + 14 * lane, spread = a === b ? 6 : 0;
  return [a.x - spread, y, b.x + spread, y, (a.x + b.x) / 2, y - lift];
}

// A long cable is bent, so that it does not hide behind those in line with it.
function planeCourse({ a: { box: a }, b: { box: b }, lane, isFar }) {
  if (a === b) return [a.x - 6, a.y, a.x + 6, a.y, a.x, a.y - 2 * a.h];
  const dx = b.x - a.x, dy = b.y - a.y, length = Math.hypot(dx, dy), shift = lane * a.h * 0.7 / length;
  const ends = [a.x + dy * shift, a.y - dx * shift, b.x + dy * shift, b.y - dx * shift];
  const bend = Math.min(0.3, 1.25 * a.w / length);
  return isFar ? [...ends, (a.x + b.x) / 2 + dy * bend, (a.y + b.y) / 2 - dx * bend] : ends;
}

// [x0, y0, x1, y1], and for a curve its control point.
export const courseOf = (layout, cable) => (layout.rows ? tierCourse(cable) : planeCourse(cable));

function distanceToLine(x, y, [x0, y0], [x1, y1]) {
  const dx = x1 - x0, dy = y1 - y0, along = Math.max(0, Math.min(1, ((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1)));
  return Math.hypot(x - x0 - along * dx, y - y0 - along * dy);
}

function distanceToCourse(x, y, [x0, y0, x1, y1, cx, cy]) {
  if (cx === undefined) return distanceToLine(x, y, [x0, y0], [x1, y1]);
  const pointAt = t => [(1 - t) ** 2 * x0 + 2 * t * (1 - t) * cx + t * t * x1, (1 - t) ** 2 * y0 + 2 * t * (1 - t) * cy + t * t * y1];
  let least = Infinity;
  for (let i = 0; i < CURVE_STEPS; i++) least = Math.min(least, distanceToLine(x, y, pointAt(i / CURVE_STEPS), pointAt((i + 1) / CURVE_STEPS)));
  return least;
}

function nearest(items, reach, distanceOf) {
  let best = null, least = reach;
  for (const item of items) {
    const distance = distanceOf(item);
    if (distance >= least) continue;
    best = item;
    least = distance;
  }
  return best;
}

// { node } or { cable }, or null. `layers` are lists of cables, and one on top wins over a nearer one below.
export function thingAt(fabric, layout, layers, x, y, reach) {
  const node = nearest(fabric.nodes, reach / 2, ({ box, type }) =>
    (type === "aggregation_node" ? Infinity : Math.max(Math.abs(x - box.x) - box.w / 2, Math.abs(y - box.y) - box.h / 2)));
  if (node) return { node };
  for (const layer of layers) {
    const cable = nearest(layer, reach, each => distanceToCourse(x, y, courseOf(layout, each)));
    if (cable) return { cable };
  }
  return null;
}
