// Which fabric this is, as of when, and any reason to doubt what is shown.
import { daemon, isLoggedOut } from "./daemon.js";
import { byId, html, patch } from "./dom.js";
import { listed, moment } from "./words.js";

const POLLS_MISSED = 3;

function contactNotice() {
  const { failure, noMap, about, status } = daemon;
  const since = about ? ` What you see is from ${moment(about.time)}.` : "";
  if (isLoggedOut()) return `The daemon refuses your login.${since} Reload the page to log in again.`;
  if (failure) return `No contact: ${failure.message}.${since} The page keeps trying.`;
  if (daemon.firstVersion && status.version !== daemon.firstVersion) return `The daemon is now maism ${status.version}.${since} Reload the page.`;
  return noMap && `The map cannot be had: ${noMap.message}.${since}`;
}

function roleNotice({ role, observing, master, reason }) {
  const leader = master ? `The master is ${master.name}, port GUID ${master.guid}.` : "It knows no master.";
  if (observing) return `This daemon only observes. ${leader}`;
  if (role === "standby") return `This is a standby's view: it may be old, and has no counters or drains. ${leader}`;
  return role !== "master" && `This manager is not the master: ${reason}.`;
}

// By the daemon's clock alone, since the browser's may differ.
function countersNotice({ time, polled, poll_interval: interval }) {
  const allowed = POLLS_MISSED * Math.max(interval, daemon.status?.counters?.seconds ?? 0, 1);
  return time - polled > allowed && `The counters are stale: load and health are from ${moment(polled)}.`;
}

export const fabricName = () => daemon.about?.file ?? daemon.about?.manager?.name ?? location.host;

function freshness(isOutdated) {
  const time = daemon.about && moment(daemon.about.time);
  if (!daemon.isLive) return ["plain", daemon.status ? `Saved at ${time}` : `Drawn at ${time}`];
  if (isOutdated) return ["error", time ? `Not live since ${time}` : "Not live"];
  return time ? ["good", `Live, as of ${time}`] : ["plain", "Loading…"];
}

export function showNotices(fabric) {
  const contact = contactNotice(), { about, status } = daemon, [tone, words] = freshness(contact);
  const doubts = [status && roleNotice(status), about && countersNotice(about)].filter(Boolean);
  patch(byId("notices"), [contact && html("p", { class: "error" }, contact), doubts.map(text => html("p", { class: "warning" }, text))]);
  patch(byId("identity"), [
    html("div", {}, fabric && (about.file ? `${fabric.dialect} fabric ` : `${fabric.dialect} fabric of `), html("b", {}, fabricName()),
      about?.prefix && ` · ${listed(status?.role, `prefix ${about.prefix}`)}`),
    html("div", {}, html("i", { class: tone }), words),
  ]);
  document.body.classList.toggle("outdated", Boolean(contact));
}
