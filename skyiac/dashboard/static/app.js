// Shows the page that the address names, and keeps its data fresh while the tab is visible.
//
// A page is `{key, trail, sources, render, rendered?, close?}`. Each source is `{path, every}`, and `render` gets
// `{data, at, error}` for each, where `at` is when the data came. An address with the same `key` keeps its data until
// newer data has come. Data may have an `origin`, and a page never holds data of two origins.

import { get } from "./api.js";
import { h, update } from "./dom.js";
import { clusterPage } from "./views/cluster.js";
import { jobPage } from "./views/job.js";
import { overviewPage } from "./views/overview.js";
import { empty } from "./views/parts.js";

const main = document.getElementById("page");
let page, results, polling, origin, wasReplaced;

function pageAt(hash) {
  const [path, search] = hash.replace(/^#\/?/, "").split("?");
  const query = new URLSearchParams(search);
  const [, cluster, job] = path.match(/^clusters\/([\w.-]+)(?:\/jobs\/(\d{1,15}))?$/) ?? [];
  if (job) return jobPage(cluster, job, query, render);
  if (cluster) return clusterPage(cluster, query);
  if (!path) return overviewPage(query);
  const lost = () => empty("There is no such page", h("a", { href: "#/" }, "Go to the overview"));
  return { key: "lost", trail: [], sources: {}, render: lost };
}

function navigate() {
  const previous = page;
  previous?.close?.();
  page = pageAt(location.hash);
  if (page.key !== previous?.key) {
    clear();
    wasReplaced = false;
    scrollTo(0, 0);
    if (previous) main.focus({ preventScroll: true });
  }
  const trail = [["Overview", "#/"], ...page.trail];
  const link = ([text, href], index) => h("a", { href, "aria-current": index === page.trail.length && "page" }, text);
  update(document.getElementById("trail"), trail.map(link));
  document.title = [
    ...trail
      .slice(page.trail.length ? 1 : 0)
      .map(([text]) => text)
      .reverse(),
    "skyiac",
  ].join(" · ");
  render();
  refresh();
}

function clear() {
  results = Object.fromEntries(Object.keys(page.sources).map((name) => [name, {}]));
  origin = {};
  main.replaceChildren();
}

/** Discards the page's data, once the name in the address refers to another cluster or queue. */
function startOver() {
  page.close?.();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  clear();
  wasReplaced = true;
  render();
  refresh();
}

function render() {
  const notice = "This cluster or its queue was replaced while the page was open. The page now shows the new one.";
  update(main, wasReplaced && h("p.notice", { role: "status", "data-key": "replaced" }, notice), page.render(results));
  page.rendered?.(results);
}

function refresh() {
  polling?.abort();
  polling = new AbortController();
  for (const name of Object.keys(page.sources)) poll(name, polling.signal);
}

async function poll(name, signal) {
  if (signal.aborted) return;
  const { path, every } = page.sources[name];
  const result = await get(path, signal).then(
    (data) => ({ data, at: new Date().toISOString() }),
    (error) => (error.code.startsWith("unknown-") ? { error } : { ...results[name], error }),
  );
  if (signal.aborted) return;
  const parts = Object.entries(result.data?.origin ?? {}).filter(([, id]) => id !== null);
  if (parts.some(([part, id]) => part in origin && origin[part] !== id)) return startOver();
  Object.assign(origin, Object.fromEntries(parts));
  results[name] = result;
  if (!document.hidden) setTimeout(poll, every * 1000, name, signal);
  render();
}

addEventListener("hashchange", navigate);
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
navigate();
