// Dragonflies: each closely cabled group is a circle.
import { groupBy } from "../fabric.js";
import { columnsFor, components, linksOf, onCircle } from "./graph.js";

const DENSITY_MIN = 0.45, RING_MAX = 10, GROUP_GAP = 1.5;

// A group may show in the names, as a pod of leaves and spines, or as links with shared neighbours.
function candidates(switches, near, links) {
  const shared = links.map(([a, b]) => [...near[a]].filter(other => near[b].has(other)).length);
  const most = shared.reduce((best, count) => Math.max(best, count), 0);
  return [
    switches.map(node => node.shortName.replace(/\d+$/, "")),
    components(near.length, links.filter(([a, b]) => switches[a].level !== switches[b].level)),
    components(near.length, links.filter((_, i) => 2 * shared[i] > most)),
  ];
}

// Gives lists of switches, or null if no way to group them fits the cables.
export function findGroups(switches, near) {
  const links = linksOf(near);
  let best = null, mostInside = 0;
  for (const groupOf of candidates(switches, near, links)) {
    const groups = [...groupBy(switches.keys(), i => groupOf[i]).values()];
    const inside = links.filter(([a, b]) => groupOf[a] === groupOf[b]).length;
    const pairs = groups.reduce((sum, { length }) => sum + length * (length - 1) / 2, 0);
    if (groups.length < 3 || 2 * groups.length > switches.length || inside < DENSITY_MIN * pairs || inside <= mostInside) continue;
    best = groups;
    mostInside = inside;
  }
  return best;
}

// A few groups stand in a ring, with their spines inwards. Many fill a grid, to stay legible.
export function groupPoints(switches, groups) {
  const largest = Math.max(...groups.map(group => group.length)), columns = columnsFor(groups.length, 1, 1);
  const radius = 0.53 / Math.sin(Math.PI / largest), pitch = 2 * radius + GROUP_GAP, points = [];
  groups.forEach((group, g) => {
    const [x, y] = groups.length <= RING_MAX ? onCircle(g, groups.length, pitch / 2 / Math.sin(Math.PI / groups.length))
      : [g % columns * pitch, Math.floor(g / columns) * pitch];
    const spines = group.filter(i => switches[i].level > 1), leaves = group.filter(i => switches[i].level === 1);
    const inwards = groups.length <= RING_MAX ? Math.atan2(-y, -x) : -Math.PI / 2;
    const start = spines.length ? inwards - Math.PI * (spines.length - 1) / group.length : -Math.PI / 2;
    [...spines, ...leaves].forEach((i, at) => {
      const [dx, dy] = onCircle(at, group.length, radius, start);
      points[i] = [x + dx, y + dy];
    });
  });
  return points;
}
