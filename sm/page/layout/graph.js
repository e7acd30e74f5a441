// The switches as a graph, for the layouts. A switch is its place in a list that is sorted by name.

// For each, the set of its neighbours.
export function neighbourSets(switches, trunks) {
  const index = new Map(switches.map((node, i) => [node, i])), near = switches.map(() => new Set());
  for (const { a, b } of trunks) {
    if (a === b) continue;
    near[index.get(a)].add(index.get(b));
    near[index.get(b)].add(index.get(a));
  }
  return near;
}

export const linksOf = near => near.flatMap((others, a) => [...others].filter(b => a < b).map(b => [a, b]));

// For each of `count` items, the lowest that some chain of these pairs joins it to.
export function components(count, pairs) {
  const parent = Array.from({ length: count }, (_, i) => i);
  const root = i => {
    while (parent[i] !== i) i = parent[i] = parent[parent[i]];
    return i;
  };
  for (const [a, b] of pairs) {
    const x = root(a), y = root(b);
    parent[Math.max(x, y)] = Math.min(x, y);
  }
  return parent.map((_, i) => root(i));
}

// Orders items so that neighbours follow each other: a line from one end, a ring from its lowest.
export function walk(items, neighboursOf) {
  const left = new Set(items), order = [];
  let at = items.find(item => neighboursOf(item).size === 1) ?? items[0];
  while (left.delete(at)) {
    order.push(at);
    const next = [...neighboursOf(at)].filter(item => left.has(item));
    at = next.length ? Math.min(...next) : left.values().next().value;
  }
  return order;
}

// The i-th of `count` points on a circle, clockwise from the angle `start`.
export function onCircle(i, count, radius, start = -Math.PI / 2) {
  const angle = start + 2 * Math.PI * i / count;
  return [radius * Math.cos(angle), radius * Math.sin(angle)];
}

// How many columns of tiles of that size best fill a screen.
export const columnsFor = (count, width, height) =>
  Math.ceil(count / Math.max(1, Math.min(count, Math.round(Math.sqrt(count * width / height / 1.4)))));
