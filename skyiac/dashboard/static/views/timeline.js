// Which job held which GPU: a lane for each device, and a bar for each attempt.

import { h } from "../dom.js";
import { duration, plural, sum } from "../format.js";
import { empty, jobLink } from "./parts.js";

const OUTCOMES = {
  running: ["busy", "Running"],
  success: ["good", "Succeeded"],
  failure: ["bad", "Failed"],
  eviction: ["warning", "Preempted"],
  cancellation: ["plain", "Cancelled"],
};
const OTHER_OUTCOMES = {
  "setup-failure": ["bad", "Setup failed"],
  "time-out": ["bad", "Timed out"],
  loss: ["warning", "Node lost"],
};
const TICK_SECONDS = [1, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400];
const MOST_TICKS = 9;
const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, Home: -Infinity, End: Infinity };

export function timeline(cluster, { holdings, nodes, since, now, is_cut }) {
  const lanes = nodes.flatMap((devices, rank) => devices.map((device) => ({ ...device, rank })));
  const laneOf = new Map(lanes.map((lane, index) => [`${lane.rank} ${lane.id}`, index]));
  const spans = holdings
    .map((each) => ({ ...each, from: Math.max(each.started_at, since), to: each.ended_at ?? now }))
    .map((each) => ({ ...each, lanes: each.devices.flatMap(([rank, id]) => laneOf.get(`${rank} ${id}`) ?? []) }))
    .filter((each) => each.lanes.length > 0)
    .sort((one, other) => one.started_at - other.started_at || one.job - other.job);
  if (!spans.length) return empty("No job held a GPU in this time", `All ${lanes.length} are free.`);

  const start = Math.min(spans[0].from, now - 1);
  const percent = (time) => ((time - start) / (now - start)) * 100;
  const ticks = ticksBetween(start, now).filter(({ time }) => percent(time) > 3 && percent(time) < 94);
  const busy = sum(spans.map((each) => (each.to - each.from) * each.share * each.lanes.length)) / lanes.length;
  stackShares(spans);

  const label = ({ rank, name, id }) =>
    h("div", nodes.length > 1 && h("i", `node ${rank}`), name, h("b", id.slice(0, 8)));
  const bars = spans.flatMap((span, index) => barsOf(cluster, span, percent, index === spans.length - 1));
  return h(
    "div.timeline",
    h(
      "div.chart",
      { style: `--lanes: ${lanes.length}` },
      h("div.labels", lanes.map(label)),
      h(
        "div.plot",
        { onkeydown: moveFocus },
        ticks.map(({ time }) => h("hr", { style: `left: ${percent(time)}%` })),
        bars,
      ),
      h(
        "div.axis",
        ticks.map(({ time, text }) =>
          h(percent(time) > 78 ? "span.late" : "span", { style: `left: ${percent(time)}%` }, text),
        ),
        h("b", "now"),
      ),
    ),
    h(
      "footer",
      h(
        "div.legend",
        Object.values(OUTCOMES).map(([tone, text]) => h(`span.${tone}`, text)),
      ),
      `${plural(lanes.length, "GPU")}, held ${Math.round((busy / (now - start)) * 100)}% of the last ${duration(now - start)}`,
      is_cut && " (earlier jobs are too many to show)",
    ),
  );
}

/** Gives each span an `offset` within its lane, so that jobs which share a device do not cover each other. */
function stackShares(spans) {
  let open = [];
  for (const span of spans) {
    open = open.filter((other) => other.to > span.from);
    const taken = open.filter((other) => other.lanes[0] === span.lanes[0]).sort((a, b) => a.offset - b.offset);
    const firstGap = taken.reduce(
      (at, other) => (at + span.share > other.offset + 1e-6 ? other.offset + other.share : at),
      0,
    );
    span.offset = Math.min(firstGap, 1 - span.share);
    if (span.share < 1) open.push(span);
  }
}

/** Returns a bar for each run of adjacent lanes. Tab stops at one bar, and the arrow keys reach the others. */
function barsOf(cluster, span, percent, isTabStop) {
  const [tone, outcome] = span.ended_at ? (OUTCOMES[span.verdict] ?? OTHER_OUTCOMES[span.verdict]) : OUTCOMES.running;
  const held = span.share < 1 ? `${span.share} of a GPU` : plural(span.lanes.length, "GPU");
  const name = `Job ${span.job}${span.name ? ` (${span.name})` : ""}${span.attempt > 1 ? `, attempt ${span.attempt}` : ""}`;
  const title = `${name}: ${held} for ${duration(span.to - span.started_at)}. ${outcome}.`;
  const runs = [];
  for (const lane of span.lanes.sort((one, other) => one - other)) {
    const run = runs.at(-1);
    if (run && span.share === 1 && run.first + run.length === lane) run.length += 1;
    else runs.push({ first: lane, length: 1 });
  }
  const across = `left: ${percent(span.from)}%; --width: ${percent(span.to) - percent(span.from)}%`;
  return runs.map(({ first, length }, index) =>
    h(
      `a.bar.${tone}${span.share < 1 ? ".thin" : ""}${span.ended_at ? "" : ".open"}`,
      {
        href: jobLink(cluster, span.job),
        title,
        "aria-label": title,
        tabindex: isTabStop && index === 0 ? 0 : -1,
        "data-key": `${span.job} ${span.attempt} ${first}`,
        style: `${across}; --first: ${first + span.offset}; --length: ${length * span.share}`,
      },
      h("span", h("b", span.job), span.name),
    ),
  );
}

function moveFocus(event) {
  if (!(event.key in STEPS) || event.altKey || event.metaKey) return;
  const bars = [...event.currentTarget.querySelectorAll("a")];
  bars[Math.max(0, Math.min(bars.length - 1, bars.indexOf(event.target) + STEPS[event.key]))].focus();
  event.preventDefault();
}

/** Returns the axis ticks, at round local times. */
function ticksBetween(start, end) {
  const step = TICK_SECONDS.find((each) => (end - start) / each <= MOST_TICKS) ?? TICK_SECONDS.at(-1);
  const zone = new Date(end * 1000).getTimezoneOffset() * 60;
  const clock = { hour: "2-digit", minute: "2-digit", second: step < 60 ? "2-digit" : undefined, hourCycle: "h23" };
  const style =
    step >= 86400 ? { month: "short", day: "numeric" } : { ...clock, weekday: step >= 21600 ? "short" : undefined };
  const ticks = [];
  for (let time = Math.ceil((start - zone) / step) * step + zone; time < end; time += step) {
    ticks.push({ time, text: new Date(time * 1000).toLocaleString([], style) });
  }
  return ticks;
}
