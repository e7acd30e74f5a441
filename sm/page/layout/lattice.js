// Tori, meshes and HyperX, recognised by their cables alone. Two axes make a grid, and any more
// make a grid of grids.
import { groupBy } from "../fabric.js";
import { columnsFor, components, linksOf, walk } from "./graph.js";

const WORK_MAX = 2e7, CELLS_PER_SWITCH = 1.25, GAP = 0.7;

// The opposite sides of a square run along one axis, and those that meet along two.
function findSquares(near, links) {
  const ids = new Map(links.map(([a, b], id) => [a * near.length + b, id]));
  const link = (a, b) => ids.get(Math.min(a, b) * near.length + Math.max(a, b));
  const parallel = [], crossing = [];
  near.forEach((around, from) => {
    for (const a of around)
      for (const b of around) {
        if (a < from || b <= a || near[a].has(b)) continue;
        for (const corner of near[a]) {
          if (corner <= from || !near[b].has(corner) || around.has(corner)) continue;
          parallel.push([link(from, a), link(b, corner)], [link(from, b), link(a, corner)]);
          crossing.push([link(from, a), link(from, b)]);
        }
      }
  });
  return { parallel, crossing };
}

// Each bundle of parallel links joins the first axis that it does not cross. Gives their links.
function findAxes(near, links) {
  const { parallel, crossing } = findSquares(near, links), bundleOf = components(links.length, parallel);
  const crosses = groupBy(crossing.flatMap(([a, b]) => [[bundleOf[a], bundleOf[b]], [bundleOf[b], bundleOf[a]]]), ([a]) => a);
  const axisOf = new Map(), axes = [];
  for (const [bundle, ids] of [...groupBy(links.keys(), id => bundleOf[id])].sort((x, y) => y[1].length - x[1].length)) {
    if (!crosses.has(bundle)) continue;
    const barred = new Set(crosses.get(bundle).map(([, other]) => axisOf.get(other)));
    let axis = 0;
    while (barred.has(axis)) axis++;
    axisOf.set(bundle, axis);
    axes[axis] = (axes[axis] ?? []).concat(ids.map(id => links[id]));
  }
  return axes;
}

// Without an axis's links, the lattice falls into the layers along it.
function measureAxis(count, axes, own) {
  const layerOf = components(count, axes.filter(axis => axis !== own).flat()), layers = [...new Set(layerOf)];
  const next = new Map(layers.map(layer => [layer, new Set()]));
  for (const [a, b] of own) {
    next.get(layerOf[a]).add(layerOf[b]);
    next.get(layerOf[b]).add(layerOf[a]);
  }
  const place = new Map(walk(layers, layer => next.get(layer)).map((layer, at) => [layer, at]));
  return { size: layers.length, stride: layers[1], at: layerOf.map(layer => place.get(layer)) };
}

// A ring of four is a square, and so looks like two axes of two.
function joinPairs(axes) {
  const joined = [];
  for (const axis of axes) {
    const last = joined.at(-1);
    if (axis.size === 2 && last?.size === 2 && axes.length > 2)
      Object.assign(last, { size: 4, at: last.at.map((low, i) => (axis.at[i] ? 3 - low : low)) });
    else joined.push(axis);
  }
  return joined;
}

// Gives [x, y] for each switch, or null if they are no lattice.
export function latticePoints(near) {
  if (near.reduce((work, around) => work + around.size ** 3 / 6, 0) > WORK_MAX) return null;
  const found = findAxes(near, linksOf(near));
  if (found.length < 2 || 2 ** found.length > 2 * near.length) return null;
  const axes = joinPairs(found.map(own => measureAxis(near.length, found, own)).sort((a, b) => a.stride - b.stride));
  if (axes.reduce((cells, axis) => cells * axis.size, 1) > CELLS_PER_SWITCH * near.length) return null;
  const [x, y] = axes.slice(0, 2).sort((a, b) => b.size - a.size), outer = axes.slice(2);
  const tiles = outer.reduce((count, axis) => count * axis.size, 1);
  const columns = outer.length > 1 ? outer[0].size : columnsFor(tiles, x.size, y.size);
  const points = near.map((_, i) => {
    const tile = outer.reduceRight((sum, axis) => sum * axis.size + axis.at[i], 0);
    return [x.at[i] + tile % columns * (x.size + GAP), y.at[i] + Math.floor(tile / columns) * (y.size + GAP)];
  });
  return new Set(points.map(String)).size === near.length ? points : null;
}
