// Making and updating elements. Names come from devices, so text never passes as markup.

export const byId = id => document.getElementById(id);

// Children may be nested in arrays, and those that are falsy are left out.
export const flatten = children => children.flat(Infinity).filter(Boolean);

function fill(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes))
    if (value !== false && value !== undefined) made.setAttribute(name, value);
  made.append(...flatten(children));
  return made;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS(byId("logo").namespaceURI, tag), attributes, children);

function patchOne(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || !old.attributes) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  patch(old, [...fresh.childNodes]);
}

// Changes only what differs, so that a refresh leaves the focus, a selection and typed text alone.
export function patch(parent, children) {
  const old = [...parent.childNodes], fresh = flatten(children);
  fresh.forEach((child, i) => (old[i] ? patchOne(old[i], child) : parent.append(child)));
  for (const surplus of old.slice(fresh.length)) surplus.remove();
}
