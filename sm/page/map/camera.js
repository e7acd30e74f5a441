// Which part of the layout is on the screen. A tree zooms sideways only, so that every level stays in sight.

const MARGIN = 14, SLOT_MAX = 220, SLOT_REVEALED = 110;

// x and y are the point of the layout in the middle. `screen` is the canvas's size.
export const camera = { zoom: 1, x: 0.5, y: 0.5 };
export const screenSize = { width: 1, height: 1 };

const room = () => [Math.max(1, screenSize.width - 2 * MARGIN), Math.max(1, screenSize.height - 2 * MARGIN)];

// The pixels between neighbours before any zoom.
function restingSlot(layout) {
  const [width, height] = room();
  return layout.rows ? width / layout.width : Math.min(width / layout.width, height / layout.height, SLOT_MAX);
}

// The pixels that the whole layout takes, across and down.
export function spans(layout) {
  const slot = restingSlot(layout) * camera.zoom;
  return [slot * layout.width, layout.rows ? 1 : slot * layout.height];
}

export function aim(layout, { zoom = camera.zoom, x = camera.x, y = camera.y }) {
  camera.zoom = Math.max(1, Math.min(zoom, SLOT_MAX / restingSlot(layout)));
  const [halfX, halfY] = spans(layout).map((span, axis) => Math.min(0.5, room()[axis] / 2 / span));
  camera.x = Math.max(halfX, Math.min(x, 1 - halfX));
  camera.y = Math.max(halfY, Math.min(y, 1 - halfY));
}

// By pixels.
export function pan(layout, dx, dy) {
  const [across, down] = spans(layout);
  aim(layout, { x: camera.x - dx / across, y: camera.y - dy / down });
}

// The point under that pixel stays where it is.
export function zoomBy(layout, factor, x = screenSize.width / 2, y = screenSize.height / 2) {
  const dx = x - screenSize.width / 2, dy = y - screenSize.height / 2, [across, down] = spans(layout);
  const fixed = { x: camera.x + dx / across, y: camera.y + dy / down };
  aim(layout, { zoom: camera.zoom * factor });
  const [newAcross, newDown] = spans(layout);
  aim(layout, { x: fixed.x - dx / newAcross, y: fixed.y - dy / newDown });
}

// As close as keeps all these nodes in sight. With none, the whole fabric.
export function reveal(layout, nodes) {
  camera.zoom = 1;
  if (!nodes.length) return aim(layout, {});
  const anchors = nodes.map(node => node.home ?? node), slot = restingSlot(layout);
  const [[x, fitsAcross], [y, fitsDown]] = ["x", "y"].map((name, axis) => {
    const values = anchors.map(node => node[name]).sort((a, b) => a - b), extent = values.at(-1) - values[0];
    return [values[0] + extent / 2, room()[axis] / (extent * spans(layout)[axis] + 1.5 * slot)];
  });
  return aim(layout, { zoom: Math.min(fitsAcross, layout.rows ? Infinity : fitsDown, SLOT_REVEALED / slot), x, y });
}
