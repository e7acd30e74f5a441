// Shows the place that the address names, from the saved data or from the daemon.
import { ask, daemon, follow, forgetAnswers, withAnswers } from "./daemon.js";
import { byId, html, patch } from "./dom.js";
import { applyHolds, applyReadings, applyVirtual, readFabric } from "./fabric.js";
import { camera } from "./map/camera.js";
import { applyTones } from "./map/colours.js";
import { moveMap, showMap, startMap } from "./map/map.js";
import { fabricName, showNotices } from "./notices.js";
import { detailsPanel, foundPlace, searchPanel } from "./panels/details.js";
import { eventsPanel } from "./panels/events.js";
import { jobPanel, pathPanel } from "./panels/job.js";
import { levelPanel, overviewPanel, problemTally } from "./panels/overview.js";
import { tenantsPanel } from "./panels/tenants.js";
import { address, go, goInstead, here, keepStance } from "./place.js";
import { search } from "./search.js";
import { number } from "./words.js";

// The first is the default, and the only one that a saved page has.
const TABS = [["Overview", undefined, overviewPanel], ["Job", "job", jobPanel], ["Path", "path", pathPanel],
  ["Tenants", "tenants", tenantsPanel], ["Events", "events", eventsPanel]];
const STANCE_DELAY_MS = 300, VIRTUAL_FRESH = 30;

// `arrival` is the stance to take once the panel has its answers, or null when that is done.
const shown = { fabric: null, looks: "", arrival: null, stanceTimer: 0 };

function takeMap({ about, fabric, readings }) {
  daemon.about = about;
  if (fabric) {
    shown.fabric = readFabric(fabric);
    daemon.quotingNames = shown.fabric.nodes.map(node => node.name).filter(name => name.includes("`"));
  }
  if (readings || !about.polled) applyReadings(shown.fabric, readings);
}

// Returns whether the fabric may look different.
function refreshTones() {
  const held = daemon.status?.held ?? [], looks = JSON.stringify([daemon.about.cabling, daemon.about.poll, held, here().colour]);
  if (looks === shown.looks) return false;
  shown.looks = looks;
  applyHolds(shown.fabric, held);
  applyTones(shown.fabric);
  return true;
}

// They may be many, so they are asked for only where they show.
function refreshVirtual(place) {
  if (!daemon.isLive || !shown.fabric || !place.q && !place.node) return;
  applyVirtual(shown.fabric, daemon.about.has_virtual ? ask("map", { virtual: true }, VIRTUAL_FRESH).value?.virtual : null);
}

function panelFor(place) {
  if (shown.fabric && place.q) return searchPanel;
  if (shown.fabric && place.node) return detailsPanel;
  if (shown.fabric && place.level) return levelPanel;
  return (daemon.isLive && TABS.find(([, view]) => view === place.view) || TABS[0])[2];
}

function showTabs(panel) {
  const { count, tone } = problemTally();
  patch(byId("tabs"), TABS.slice(0, daemon.isLive ? TABS.length : 1).map(([label, view, own]) =>
    html("a", { "href": address({ view }), "aria-current": own === panel && "page" }, label, !view && count && html("b", { class: tone }, number(count)))));
  byId("home").href = address({});
}

function render() {
  const { fabric } = shown, place = here(), panel = panelFor(place), hasChanged = fabric && refreshTones();
  const [{ title, body, spot }, isWaiting] = withAnswers(() => {
    refreshVirtual(place);
    return panel(place, fabric);
  });
  showNotices(fabric);
  showTabs(panel);
  patch(byId("panel"), [html("h2", { tabindex: -1 }, title), body]);
  document.title = `${title} · ${fabricName()} · maism`;
  if (!fabric) return;
  showMap(fabric, spot, hasChanged, Boolean(daemon.status));
  if (!shown.arrival) return;
  moveMap(shown.arrival.camera);
  byId("panel").scrollTop = shown.arrival.scroll ?? 0;
  if (!isWaiting) shown.arrival = null;
}

const stance = () => ({ camera: { ...camera }, scroll: byId("panel").scrollTop });

// Browsers limit how often the history may be written.
function noteStance() {
  clearTimeout(shown.stanceTimer);
  shown.stanceTimer = setTimeout(saveStance, STANCE_DELAY_MS);
}

function saveStance() {
  clearTimeout(shown.stanceTimer);
  if (!shown.arrival) keepStance(stance());
}

function arriveHere({ state }) {
  const panel = byId("panel"), box = byId("search"), hadFocus = panel.contains(document.activeElement), { q = "" } = here();
  clearTimeout(shown.stanceTimer);
  shown.arrival = state ?? {};
  if (box.value.trim() !== q) box.value = q;
  for (const form of panel.querySelectorAll("form")) form.reset();
  const before = [document.activeElement, document.activeElement.textContent];
  render();
  // Tab must go on from the new panel, and not from whatever took the link's place in it.
  if (hadFocus && (!before[0].isConnected || before[0].textContent !== before[1])) panel.firstChild.focus({ preventScroll: true });
}

function listenToSearch(box) {
  // A search is one step in the history, however many keys it takes.
  box.addEventListener("input", () => (here().q ? goInstead : go)({ q: box.value.trim() }));
  box.addEventListener("keydown", event => {
    const [best] = event.key === "Enter" && shown.fabric ? search(shown.fabric, box.value) : [];
    if (best) go(foundPlace(best));
    if (best) byId("panel").firstChild.focus();
    if (event.key !== "ArrowDown") return;
    event.preventDefault();
    byId("panel").querySelector("a")?.focus();
  });
}

function listenToShortcuts() {
  addEventListener("keydown", event => {
    if (event.target.matches("input") || event.ctrlKey || event.altKey || event.metaKey) return;
    if (event.key === "Escape" && (here().node || here().q || here().level)) go({});
    if (event.key !== "/") return;
    event.preventDefault();
    byId("search").focus();
    byId("search").select();
  });
}

// An address must mean the same time in every zone.
const valueOf = ({ type, value }) => (type === "datetime-local" && value ? new Date(value).toISOString() : value.trim());

function listenToPanel(panel) {
  panel.addEventListener("scroll", noteStance);
  panel.addEventListener("submit", event => {
    event.preventDefault();
    forgetAnswers();
    go(Object.fromEntries([...event.target.querySelectorAll("input")].map(input => [input.name, valueOf(input)])));
  });
  // A click on a command selects it for copying, even inside a link.
  panel.addEventListener("click", event => event.target.matches("code") && event.preventDefault());
  // Some links only change a detail of what is shown, and leave the map and the scroll bar be.
  panel.addEventListener("click", event => {
    const link = event.target.closest("a[data-stay]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    goInstead(Object.fromEntries(new URLSearchParams(link.hash.slice(1))), stance());
  });
}

function start(saved) {
  history.scrollRestoration = "manual";
  startMap(() => {
    shown.arrival = null;
    noteStance();
  });
  listenToSearch(byId("search"));
  listenToShortcuts();
  listenToPanel(byId("panel"));
  // Before whatever may lead elsewhere.
  for (const kind of ["pointerdown", "keydown"]) addEventListener(kind, event => event.repeat || saveStance(), { capture: true });
  addEventListener("popstate", arriveHere);
  if (saved) {
    daemon.status = saved.status;
    takeMap(saved.map);
    applyVirtual(shown.fabric, saved.virtual);
  } else follow(takeMap, render);
  arriveHere(history);
}

start(JSON.parse(byId("saved").textContent));
