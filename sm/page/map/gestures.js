// Turns mouse, touch and keys on the canvas into `actions`: pan, zoom, fit, pick and hover.

const SLIP = 5, KEY_STEP = 80;
export const ZOOM_STEP = 1.6;

function listenToPointers(canvas, actions) {
  const fingers = new Map();
  let travel = 0;
  const grip = () => {
    const [a, b = a] = fingers.values();
    return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, gap: Math.hypot(a.x - b.x, a.y - b.y) };
  };
  canvas.addEventListener("pointerdown", event => {
    if (event.button) return;
    // A second finger makes it no tap.
    travel = fingers.size ? Infinity : 0;
    fingers.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", event => {
    if (!fingers.has(event.pointerId)) {
      actions.hover(event.offsetX, event.offsetY);
      return;
    }
    const before = grip();
    fingers.set(event.pointerId, { x: event.offsetX, y: event.offsetY });
    const after = grip();
    travel += Math.hypot(after.x - before.x, after.y - before.y);
    if (before.gap && after.gap) actions.zoom(after.gap / before.gap, before.x, before.y);
    actions.pan(after.x - before.x, after.y - before.y);
  });
  canvas.addEventListener("pointerup", event => {
    const isTouch = event.pointerType === "touch";
    if (fingers.delete(event.pointerId) && travel < (isTouch ? 2 * SLIP : SLIP)) actions.pick(event.offsetX, event.offsetY, isTouch);
  });
  canvas.addEventListener("pointercancel", event => fingers.delete(event.pointerId));
  canvas.addEventListener("pointerleave", () => actions.hover());
}

function listenToKeys(canvas, actions) {
  const keys = {
    "ArrowLeft": () => actions.pan(KEY_STEP, 0), "ArrowRight": () => actions.pan(-KEY_STEP, 0),
    "ArrowUp": () => actions.pan(0, KEY_STEP), "ArrowDown": () => actions.pan(0, -KEY_STEP),
    "+": () => actions.zoom(ZOOM_STEP), "=": () => actions.zoom(ZOOM_STEP), "-": () => actions.zoom(1 / ZOOM_STEP), "0": actions.fit,
  };
  canvas.addEventListener("keydown", event => {
    if (!keys[event.key] || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  });
}

export function listenToGestures(canvas, actions) {
  listenToPointers(canvas, actions);
  listenToKeys(canvas, actions);
  canvas.addEventListener("wheel", event => {
    event.preventDefault();
    actions.zoom(Math.exp(-event.deltaY / 300), event.offsetX, event.offsetY);
    actions.pan(-event.deltaX, 0);
  }, { passive: false });
}
