// Calls to the API. A page that is out of sight makes none.

const POLL_MS = 5000, BARRED_MS = 60000, ANSWERS_KEPT = 16;
// The daemon goes on with a question that was given up, so asking again would only pile up work.
const POLL_PATIENCE_MS = 15000, PANEL_PATIENCE_MS = 600000;

// `status` and `about` are the latest answers, and `failure` is why there is no later one.
// `quotingNames` are the names of nodes that have a backquote.
export const daemon = { isLive: false, status: null, about: null, failure: null, noMap: null, firstVersion: null, quotingNames: [] };
const asking = { answers: new Map(), used: new Set(), changed: null };

async function call(path, parameters = {}, patience = POLL_PATIENCE_MS) {
  // Not from location.href, which may hold a password.
  const url = new URL(`api/v1/${path}`, location.origin + location.pathname);
  url.search = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== undefined));
  const response = await fetch(url, { signal: AbortSignal.timeout(patience) })
    .catch(() => Promise.reject(new Error("the daemon does not answer")));
  if (response.ok) return response.json();
  // A proxy's refusal is no JSON.
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `HTTP status ${response.status}`), { status: response.status });
}

// Trying a wrong password again and again would lock its user out.
export const isLoggedOut = () => daemon.failure?.status === 401;

// For a panel: { value, time, error, waiting }, at once. It is drawn again when that changes.
export function ask(path, parameters, freshSeconds) {
  const key = JSON.stringify([path, parameters]), answer = asking.answers.get(key) ?? { at: -Infinity };
  asking.answers.delete(key);
  asking.answers.set(key, answer);
  if (asking.answers.size > ANSWERS_KEPT) asking.answers.delete(asking.answers.keys().next().value);
  asking.used.add(answer);
  // What the daemon has not refused itself is worth another try.
  const mayPass = answer.error && !(answer.error.status < 429);
  const isFresh = performance.now() - answer.at < (mayPass ? POLL_MS : 1000 * freshSeconds);
  if (answer.waiting || isFresh || daemon.failure || document.hidden) return answer;
  answer.waiting = true;
  call(path, parameters, PANEL_PATIENCE_MS).then(value => ({ value, time: daemon.about?.time, error: null }), error => ({ error })).then(outcome => {
    Object.assign(answer, outcome, { waiting: false, at: performance.now() });
    asking.changed();
  });
  return answer;
}

// Returns what `build` made, and whether it lacks an answer that is on its way.
export function withAnswers(build) {
  asking.used.clear();
  const made = build();
  return [made, [...asking.used].some(answer => answer.waiting && !answer.value)];
}

export const forgetAnswers = () => asking.answers.clear();

async function poll(takeMap) {
  const { cabling, poll: lastPoll } = daemon.about ?? {};
  const [status, map] = await Promise.allSettled([call("status"), call("map", { cabling, poll: lastPoll })]);
  daemon.failure = status.reason;
  daemon.noMap = map.reason;
  if (status.value) daemon.status = status.value;
  daemon.firstVersion ??= daemon.status?.version;
  if (map.value && daemon.status?.version === daemon.firstVersion) takeMap(map.value);
}

const inSight = () => document.hidden && new Promise(resolve => {
  document.addEventListener("visibilitychange", resolve, { once: true });
});

export async function follow(takeMap, changed) {
  daemon.isLive = true;
  asking.changed = changed;
  while (!isLoggedOut()) {
    await inSight();
    // A fault in drawing must not leave a page that looks live and is not.
    await poll(takeMap).then(changed).catch(reportError);
    await new Promise(resolve => setTimeout(resolve, daemon.failure?.status === 429 ? BARRED_MS : POLL_MS));
  }
}
