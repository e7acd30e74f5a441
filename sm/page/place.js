// Where the reader is. What is shown is in the address, so that links, Back and reload all work.
// How far it is zoomed and scrolled is in the history entry.

export const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// The choice of colours goes along to every place.
export function address(place) {
  const given = Object.entries({ colour: here().colour, ...place }).filter(([, value]) => value);
  return `#${new URLSearchParams(given)}`;
}

export const nodePlace = node => ({ node: node.guid });
export const cablePlace = cable => ({ node: cable.a.guid, port: cable.aPort });
// For what the API calls a port, and for an event.
export const sitePlace = site => site.guid && { node: site.guid, port: site.port };

function arrive(change, place, stance) {
  history[change](stance, "", address(place));
  dispatchEvent(new PopStateEvent("popstate", { state: stance }));
}

// A stance is { camera, scroll }. Without one, the map moves to what is shown.
export const go = (place, stance = null) => arrive("pushState", place, stance);
export const goInstead = (place, stance = null) => arrive("replaceState", place, stance);
export const keepStance = stance => history.replaceState(stance, "");
