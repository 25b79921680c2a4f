// Requests to the dashboard's server. Every failure is an object with `code`, `message` and `hint`.

export const OFFLINE = {
  code: "offline",
  message: "the dashboard's server does not answer",
  hint: "if it has ended, run `skyiac dashboard` again",
};
const EXPIRED = {
  code: "offline",
  message: "this page's token is no longer good",
  hint: "open the address that `skyiac dashboard` printed last",
};

const TIMEOUT_MILLISECONDS = 30_000;

// The page is served only to an address with the token. Storage, unlike a cookie, is private to this port.
const token = new URLSearchParams(location.search).get("token") ?? localStorage.getItem("token");
localStorage.setItem("token", token);
history.replaceState(null, "", `/${location.hash}`);

export const clusterPath = (cluster) => `/api/clusters/${encodeURIComponent(cluster)}`;
export const jobPath = (cluster, job) => `${clusterPath(cluster)}/jobs/${job}`;

export const openSocket = (path, query) =>
  new WebSocket(`ws://${location.host}${path}?${new URLSearchParams({ ...query, token })}`);

export const get = (path, signal) => request(path, { signal });
export const post = (path, body = {}) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

async function request(path, { headers, signal, ...options }) {
  const response = await fetch(path, {
    ...options,
    headers: { ...headers, Authorization: `Bearer ${token}` },
    signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MILLISECONDS)].filter(Boolean)),
  }).catch(() => Promise.reject(OFFLINE));
  if (response.status === 401) throw EXPIRED;
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw answer?.error ?? { code: "internal", message: `the server answered with status ${response.status}` };
}
